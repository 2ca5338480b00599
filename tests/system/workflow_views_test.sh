#!/bin/bash
# What a user sees of a workflow: run, status, logs, fetch and --dry-run.
# shellcheck disable=SC2016 # For the jobs' shells.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# `sum` comes first, so that the file's order is not the order of running. The task of `square` for 3
# exits with what the gate holds.
write_squares() {
    printf 'n\n2\n3\n' >numbers.csv
    cat >flow.json <<'END'
{"mac": 1, "steps": {
  "sum": {"command": "cat sq* | tee all", "input": "../sq*", "dir": "out", "output": "all",
          "stdout": "sum.log"},
  "square": {"each": "numbers.csv", "require": "gate", "temporary": "sq{n}",
             "command": ["sh", "-c", "echo $(({n} * {n})) >sq{n}; echo did {n}; [ {n} = 2 ] || exit $(cat /souk/gate/open)"]}
}}
END
}

tree_of() {
    (cd "$1" && find . -type f -printf '%P\n' | sort | xargs)
}

test_run_takes_a_job_file_or_a_program() {
    start_market 1
    mkdir jobs
    echo '{"command": "echo $WORD >said; echo done", "output": "said"}' >jobs/job.json
    chmod +x jobs/job.json # As on a disk that Windows has formatted.
    assert_equal "$(souk run jobs/job.json --env WORD=after)" "done"
    assert_equal "$(cat said)" after
    printf 'executable = /bin/echo\ntransfer_executable = false\narguments = hi\nqueue\n' >plain
    assert_equal "$(souk run plain)" hi
    printf '#!/bin/sh\necho "$@"\n' >program.sub
    chmod +x program.sub
    assert_equal "$(souk run ./program.sub --mac 3)" '--mac 3'
    echo 'not a job' >./uname
    assert_equal "$(souk run uname -s)" Linux
    assert_exit 125 souk run absent.json
    assert_match "$err" 'absent.json.*No such file'
}

test_a_failure_is_not_buried_by_what_it_skips() {
    start_gated_market 1
    open_gate seller1 7
    write_squares
    assert_exit 7 souk run flow.json
    assert_equal "$out" $'did 2\ndid 3'
    assert_equal "$err" \
        'souk: 1 of 3 tasks failed, and 1 was skipped: task square/2 exited with status 7'
    assert_json "$(souk status last --json)" '
        [.failures[].task] == ["square/2"] and .tasks.failed == 1 and .tasks.skipped == 1 and
        .cost == 3 and .greatest_cost == 12 and
        [.steps[] | [.name, .tasks.succeeded, .tasks.failed, .tasks.skipped]] ==
            [["sum", 0, 0, 1], ["square", 1, 1, 0]]'
    assert_match "$(souk status last)" 'STEP +TASKS +SUCCEEDED +FAILED +SKIPPED +NEEDS
sum +1 +1
square +2 +1 +1 +gate'
    assert_equal "$(souk status last sum)" 'Task sum/1 was skipped: it depends on square/2, which failed'
    assert_match "$(souk status last square)" 'Failures +task square/2 exited.*Needs +gate'
    assert_exit 1 souk status last sqare/1
    assert_match "$err" "did you mean 'square'"
    assert_equal "$(souk logs last --failed)" 'did 3'
    assert_equal "$(souk logs last square | xargs)" 'did 2 did 3'
    assert_json "$(api GET /api/jobs/last/tasks)" 'map([.task, .state, .blocker]) ==
        [["sum/1", "skipped", "square/2"], ["square/1", "succeeded", null], ["square/2", "failed", null]]'
    assert_equal "$(api GET /api/jobs/last/tasks/square/1/stdout)" 'did 2'

    open_gate seller1 0
    souk retry last
    souk wait last
    assert_json "$(souk status last --json)" '.tasks.skipped == 0 and .steps[0].tasks.succeeded == 1'
    assert_equal "$(souk fetch last --table | tr -d '\r')" 'task,n,state,stdout
sum/1,,succeeded,"4
9"
square/1,2,succeeded,did 2
square/2,3,succeeded,did 3'
    souk fetch last fetched
    assert_equal "$(tree_of fetched)" \
        "out/all out/sum.log tasks.csv $(echo tasks/{square/{1,2},sum/1}/std{err,out})"
    assert_json "$(souk fetch last fetched --json)" '.files == 0'
    mkdir ran
    assert_equal "$(cd ran && souk run ../flow.json | xargs)" '4 9 did 2 did 3'
    assert_equal "$(tree_of ran)" 'out/all out/sum.log'
    diff -r ran/out fetched/out
}

test_the_tasks_after_many_skipped_ones_are_printed_and_fetched() {
    start_market 1
    echo '{"steps": {"a": {"command": "false"}, "b": {"command": "true", "array": "1-250", "after": "a"},
                     "c": {"command": "echo c | tee out", "output": "out"}}}' >flow.json
    assert_exit 1 souk run flow.json
    assert_equal "$out $(<out)" 'c c'
    assert_json "$(api GET '/api/jobs/last/tasks?offset=1&pass_skipped=1')" 'map(.task) == ["c/1"]'
    assert_exit 0 souk logs last b
    assert_match "$err" 'task b/1 was skipped'
    souk fetch last fetched
    assert_equal "$(<fetched/out) $(grep -c ,skipped, fetched/tasks.csv)" 'c 250'
}

test_a_waiting_workflow_says_for_what() {
    start_market 1
    jq -n '{steps: ([range(30) | {key: "s\(.)", value: {command: "true"}}] | from_entries |
        .s25.array = "1-2" | .s25.ram = "900T" | .s26.after = "s25")}' >flow.json
    souk submit --quiet flow.json --mac 1 >/dev/null
    wait_until job_has last '.tasks.succeeded == 28 and (.waiting // "" | test("^step s25: .*900 TiB"))'
    assert_json "$(souk status last --json)" \
        '.step_count == 30 and (.steps | length == 20 and .[-1].name == "s26")'
    assert_match "$(souk status last)" 'and 10 more steps, which --all lists'
    assert_json "$(souk status last --all --json)" '.steps | length == 30'
    assert_equal "$(souk status last s26)" \
        'Task s26/1 is queued: task s25/1 and others have to succeed first'
    souk cancel last
}

test_a_task_says_when_max_running_holds_it_back() {
    start_gated_market 1 --slots 2
    jq -n --arg await "$AWAIT_GATE" '{require: "gate", command: $await, group: "g", max_running: 1,
        steps: {a: {}, b: {priority: 1}}}' >flow.json
    souk submit --quiet flow.json >/dev/null
    wait_until job_has last '.steps[1].tasks.running == 1'
    assert_equal "$(souk status last a)" 'Task a/1 is queued: its max_running of 1 is reached'
    open_gate seller1
    souk wait last
}

test_the_buyer_and_its_keeper_show_the_same_steps() {
    local id steps='[.steps[].tasks | [.running, .succeeded]]'
    start_gated_market 1
    start_peer laptop
    wait_until json_holds 'any(.name == "buyer")' on laptop peers
    jq -n --arg await "$AWAIT_GATE" '{require: "gate", steps: {
        a: {command: "true", array: "1-2"}, b: {command: $await, after: "a"}}}' >flow.json
    id=$(on laptop submit --quiet flow.json)
    wait_until json_holds ".may_sleep and $steps == [[0, 2], [1, 0]]" on laptop status "$id"
    wait_until job_has "$id" "$steps == [[0, 2], [1, 0]]"
    assert_match "$(on_terminal "souk wait --timeout 0.1 $id" || true)" '2/3, 1 running, b 0/1'
    open_gate seller1
    assert_json "$(on laptop wait "$id" --json)" "$steps == [[0, 2], [0, 1]]"
}

test_the_later_of_two_tasks_keeps_a_path() {
    start_market 1
    cat >flow.json <<'END'
{"order": "after", "output": ["*"], "stdout": "log", "steps": {
  "last": {"after": "first", "command": "echo last | tee file"},
  "first": {"command": "echo first | tee file tasks.csv"}
}}
END
    mkdir ran
    (cd ran && souk run ../flow.json)
    assert_equal "$(cat ran/{file,log,tasks.csv} | xargs)" 'last last first'
    souk fetch last fetched
    assert_equal "$(cat fetched/{file,log} fetched/tasks/first/1/files/{file,tasks.csv} | xargs)" \
        'last last first first'

    echo '{"steps": {"a": {"command": "touch ab", "output": "a*"},
                     "b": {"command": "touch ab", "output": "*b"}}}' >flow.json
    assert_exit 125 souk run flow.json
    assert_match "$err" "several tasks made 'ab'"
    assert_exit 1 souk fetch last both
    assert_match "$err" "a/1 and b/1 both made 'ab'.* tasks/a/1"
    test -e both/ab -a -e both/tasks/a/1/files/ab -a -s both/tasks.csv

    echo '{"steps": {"a": {"command": "echo a", "stdout": "ab"},
                     "b": {"command": "touch ab", "output": "*b"}}}' >flow.json
    assert_exit 125 souk run flow.json
    assert_match "$err" "several tasks made 'ab'"
}

test_reused_tasks_are_shown_and_left_out_of_statistics() {
    start_gated_market 1
    open_gate seller1 0
    write_squares
    souk run flow.json >/dev/null
    echo 4 >>numbers.csv
    assert_match "$(souk run flow.json --reuse --dry-run)" 'square +3 +2 '
    assert_equal "$(souk run flow.json --reuse | xargs)" '4 9 16 did 2 did 3 did 4'
    assert_match "$(souk status last)" '4 succeeded \(2 reused\).*square +3 +3 +2 '
    assert_match "$(souk status last square/1)" 'Task square/1 reused an earlier result'
    assert_json "$(souk status last --json)" '.cost == 2 and .greatest_cost == 16'
    assert_json "$(souk stats last --json)" \
        '.succeeded == 4 and .reused == 2 and .runs == 2 and .wasted_s == 0 and .cost_per_task == 1'

    # A plain job stays one.
    souk run --ram 100M --array 5-6 --output 'o{}' -- sh -c 'echo {} | tee o{}' >/dev/null
    souk run --ram 100M --array 5-7 --output 'o{}' --reuse -- sh -c 'echo {} | tee o{}' >/dev/null
    assert_json "$(souk status last --json)" '.tasks.reused == 2 and .step_count == 0 and
        .cost == 1 and .greatest_cost == 1 and
        .steps == [] and .executable == "sh" and .terms.ram_bytes == 104857600'
    assert_json "$(souk jobs --json)" '.[0].executable == "sh"'
    assert_json "$(souk logs last 6 --json)" '.[0] | .task == 6 and .reused and .stdout == "6\n"'
    souk fetch last fetched
    assert_equal "$(cat fetched/5/files/o5 fetched/7/stdout | xargs)" '5 7'
}

test_a_dry_run_shows_the_steps() {
    write_squares
    assert_match "$(souk run flow.json --dry-run)" 'cost +at most 3 credits \(12 if .*
sum +1 +square +.*
square +2 +gate +sh -c'
    jq -n '{steps: {"a\"\\n&lt;": {command: "true"}, b: {command: "true", after: "a\"\\n&lt;"}}}' >odd.json
    assert_equal "$(souk submit odd.json --graphviz)" 'digraph workflow {
  node [shape=box, style=rounded];
  step0 [label="a\"\\n&amp;lt;\n1 task"];
  step1 [label="b\n1 task"];
  step0 -> step1;
}'
}

run_tests "$@"
