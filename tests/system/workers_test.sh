#!/bin/bash
# Warm workers: one process serves many tasks, and what goes wrong fails only the task at hand.
# shellcheck source=tests/system/lib.sh disable=SC2016 # The workers' own shells expand their code.
source "$(dirname "$0")/lib.sh"

# write_worker CODE: ./worker runs CODE for each task, and answers with $status and $answer. It has
# $task, $values, $input and $served, the number of tasks that this process has been given.
write_worker() {
    cat >worker <<EOF
#!/bin/bash
export LC_ALL=C
while IFS=' ' read -r size task values <&3; do
    input=\$(head -c "\$size" <&3) status=0 answer='' served=\$((served + 1))
    $1
    printf '%d %d\n%s' "\$status" "\${#answer}" "\$answer" >&4
done
EOF
    chmod +x worker
}

# result_of JOB TASK
result_of() {
    souk status --json "$1" "$2" | jq -c .result
}

test_one_process_serves_a_jobs_tasks_and_no_other_jobs() {
    local sandbox
    start_market 1
    write_worker 'printf "printed "; echo "err $task" >&2; answer="$task [$values] $input $served;"'
    printf 'file,word\nsmall,a b\nlarge,\nsmall,c\n' >cases.csv
    echo little >small
    head -c 200000 /dev/zero | tr '\0' x >large
    for sandbox in bubblewrap none; do
        on seller1 config set sandbox "$sandbox"
        for _ in 1 2; do
            assert_exit 0 souk run --worker --max-running 1 --each cases.csv --stdin '{file}' -- ./worker
            assert_equal "$(tr -s x <<<"$out" | sed 's/ [0-9];/;/g')" \
                $'printed 1 [small\ta b] little;printed 2 [large\t] x;printed 3 [small\tc] little;'
            assert_equal "$(grep -o ' [0-9];' <<<"$out" | sort | xargs)" '1; 2; 3;'
            assert_equal "$(souk logs last 2 2>/dev/null | tr -cd x | wc -c)" 200000
            assert_match "$err" $'err 1\nerr 2\nerr 3'
        done
    done
}

test_what_is_printed_during_an_answer_stays_out_of_it() {
    start_market 1
    # Each half is more than a pipe holds.
    assert_exit 0 souk run --worker -- sh -c 'read -r request <&3; printf before
        half() { head -c 1000000 /dev/zero >&4; }
        echo 0 2000000 >&4; half; printf during; half'
    assert_equal "$out" before
    assert_equal "$(souk logs last | wc -c)" 2000006
}

test_a_crash_or_a_limit_fails_only_its_task() {
    local job
    start_market 1
    write_worker 'answer=$served; case $task in
        2) status=7 ;;
        4) echo dying >&2; kill -SEGV $$ ;;
        6) sleep 600 ;;
        7) echo nonsense >&4; sleep 600 ;;
        8) exit 0 ;;
        9) printf "0 1\n$served" >&4; exit 5 ;;
        esac'
    job=$(souk submit --quiet --worker --mac 1 --array 1-10%1 --time-limit 5 --grace 0 -- ./worker)
    assert_exit 1 souk wait "$job"
    assert_json "$(souk status --json "$job")" '.tasks | .succeeded == 5 and .failed == 5'
    assert_equal "$(for task in 1 3 5 9 10; do souk logs "$job" "$task"; done)" 13111
    assert_json "$(result_of "$job" 2)" '.exit_status == 7'
    assert_json "$(result_of "$job" 4)" '.signal == 11 and .stderr_bytes == 6'
    assert_json "$(result_of "$job" 6)" '.outcome == "time_limit"'
    assert_match "$(result_of "$job" 7)" 'must start with the line STATUS SIZE'
    assert_match "$(result_of "$job" 8)" 'exited without a whole answer'
}

test_the_task_that_passes_the_disk_limit_is_the_one_that_fails() {
    local job task
    start_market 1
    write_worker 'answer=$served; case $task in
        2) head -c 2000000 /dev/zero >large || status=$? ;;
        4) for name in a b; do head -c 600000 /dev/zero >$name; done; status=1 ;;
        esac'
    touch in{1..6}
    truncate --size 3M in5 # An input is not held against its own task, nor against the next.
    job=$(souk submit --quiet --worker --mac 1 --array 1-6%1 --storage 1M --input 'in{}' -- ./worker)
    assert_exit 1 souk wait "$job"
    for task in 2 4; do
        assert_json "$(result_of "$job" "$task")" '.outcome == "disk_limit"'
    done
    assert_equal "$(for task in 1 3 5 6; do souk logs "$job" "$task"; done)" 1112
}

test_each_task_finds_its_own_inputs_and_leaves_no_outputs() {
    local task
    start_market 1
    write_worker 'answer="$(find . -type f | sort | xargs) $(cat shared) $served"$'"'\\n'"'
        echo changed >shared; cat "in/$task" >>"out/$task"; echo "$task" >>log'
    mkdir in
    echo original >shared
    for task in 1 2 3; do seq "$((task * 2000))" >"in/$task"; done
    souk submit --quiet --worker --array 1-3%1 --input shared --input 'in/{}' --output 'out/{}' \
        --output log -- ./worker >/dev/null
    souk wait last >/dev/null
    for task in 1 2 3; do souk logs last "$task"; done >seen
    assert_equal "$(cut -d ' ' -f 1-3 seen)" "$(printf './in/%s ./shared ./worker\n' 1 2 3)"
    assert_equal "$(cut -d ' ' -f 4- seen | sort | xargs)" 'changed 2 changed 3 original 1'
    souk fetch last got >/dev/null
    for task in 1 2 3; do
        cmp "in/$task" "$(find got -path "*/out/$task")"
    done
    assert_equal "$(find got -name log -exec cat {} + | sort | xargs)" '1 2 3'
}

test_an_open_jobs_tasks_bring_their_files_to_a_worker() {
    local job task=0 files
    start_market 1
    write_worker 'answer="$served $input $(find . -name "?" -type f | sort | xargs -r cat | xargs)"'
    echo one >one
    echo two >two
    job=$(api POST /api/jobs --data "$(jq -n --arg folder "$PWD" \
        '{command: "./worker", $folder, worker: true, open: true}')" | jq -r .id)
    for files in a=one a=one a=two '' b/c=one b=two; do
        api POST "/api/jobs/$job/tasks" --data "$(jq -n --arg files "$files" --arg folder "$PWD" '
            ($files | split("=")) as [$name, $file]
            | {tasks: [{stdin: $files, files: (if $name then {($name): "\($folder)/\($file)"} else {} end)}]}')"
        wait_until job_has "$job" ".tasks.succeeded == $((++task))"
    done >/dev/null
    # The last file is where a folder was, so it takes a new worker.
    assert_equal "$(for task in {1..6}; do souk logs "$job" "$task" && printf ';'; done)" \
        '1 a=one one;2 a=one one;3 a=two two;4  ;5 b/c=one one;1 b=two two;'
}

test_each_step_of_a_workflow_has_its_own_workers() {
    start_market 1
    write_worker 'if [[ $1 == make ]]; then echo "$task" >"t$task"; else answer="$(cat t*) $served;"; fi'
    echo '{"worker": true, "array": "1-3", "steps": {
        "make": {"command": "./worker make", "temporary": "t{}"},
        "read": {"command": "./worker read", "input": "t{}"}}}' >flow.json
    souk run flow.json >seen
    assert_match "$(cat seen)" '^1 [123];2 [123];3 [123];$'
    assert_equal "$(grep -o ' .' seen | sort | xargs)" '1 2 3'
}

test_an_idle_worker_gives_up_its_memory_and_gpu() {
    local sleep need
    sleep=$(unique_sleep)
    start_market 1 --ram 200M --gpu /dev/zero
    write_worker "$sleep & sleep 0.1"
    for need in '--gpus 1' '--ram 200M'; do
        souk run --worker --gpus 1 -- ./worker
        processes_number 1 "$sleep"
        # shellcheck disable=SC2086 # It is two words.
        souk run $need -- true
        wait_until processes_number 0 "$sleep"
    done
}

test_a_busy_worker_is_frozen_for_its_sellers_owner() {
    local sleep job
    sleep=$(unique_sleep)
    start_gated_market 1
    write_worker "((served > 1)) || { $sleep & }; $AWAIT_GATE; answer=\$served"
    job=$(souk submit --quiet --worker --require gate --array 1-2%1 -- ./worker)
    wait_until processes_number 1 "$sleep"
    end_hours
    wait_until is_frozen "$sleep"
    open_gate seller1
    on seller1 config set hours ""
    souk wait "$job" >/dev/null
    assert_equal "$(souk logs "$job" 1)" 1
}

test_workers_compete_retry_and_agree() {
    start_market 2
    write_worker 'answer="$((task * task)) "'
    assert_equal "$(souk run --worker --award quorum:2 --array 1-4 -- ./worker)" '1 4 9 16 '
    assert_equal "$(souk run --worker --mac 2 --array 1-4 --validate 'grep -q .' -- ./worker)" '1 4 9 16 '
    write_worker 'status=$((served < 2))'
    souk run --worker --mac 1 --retries 2 -- ./worker
}

test_an_idle_worker_is_frozen_and_ends_with_its_sellers_offer() {
    local sleep job
    sleep=$(unique_sleep)
    start_market 1
    write_worker "((served > 1)) || { $sleep & }; status=\$((served < 2))"
    job=$(souk submit --quiet --worker -- ./worker)
    assert_exit 1 souk wait "$job"
    wait_until is_frozen "$sleep"
    souk retry "$job" >/dev/null
    souk wait "$job" >/dev/null
    processes_number 1 "$sleep"
    on seller1 config set run-memory 1G
    wait_until processes_number 0 "$sleep"
}

test_a_cancelled_task_ends_its_worker() {
    local sleep job
    sleep=$(unique_sleep)
    start_market 1
    write_worker "((task == 1)) || $sleep"
    job=$(souk submit --quiet --worker --array 1-2%1 -- ./worker)
    wait_until processes_number 1 "$sleep"
    souk cancel "$job" >/dev/null
    wait_until processes_number 0 "$sleep"
}

test_a_shell_and_software_work_with_a_worker() {
    start_market 1
    write_worker 'answer="$task $input"'
    mkdir -p env/bin
    cp worker env/bin/tool
    echo hello >input
    assert_equal "$(souk run --worker --array 4-5 --software env --stdin input -- tool)" '4 hello5 hello'
    assert_equal "$(souk shell last 5 -- sh -c 'eval "$SOUK_COMMAND"' 2>/dev/null)" $'0 7\n5 hello'
}

test_what_a_worker_cannot_do_is_refused() {
    start_peer buyer
    assert_exit 2 souk submit --worker --array 1-2 -- echo {}
    assert_match "$err" 'cannot have \{\}'
    assert_exit 2 souk submit --worker --checkpoint state -- true
    assert_match "$err" 'cannot have checkpoints'
    printf 'a,b\n1,2\n"3\n4",5\n' >cases.csv
    assert_exit 2 souk submit --worker --each cases.csv -- true
    assert_match "$err" 'in task 2.*line break'
    printf 'a,1\nb,2\n' >cases.csv
    assert_exit 1 souk submit --worker --each cases.csv -- true
    assert_match "$err" 'add a first row'
    assert_json "$(souk submit --dry-run --json --worker -- true)" '.requirements == ["worker"]'
}

run_tests "$@"
