#!/bin/bash
# Tasks that go on from their checkpoints after their seller is lost, paused or out of time.
# shellcheck disable=SC2016 # The tasks' own shells expand these.
# shellcheck source=tests/system/lib.sh
. "$(dirname "$0")/lib.sh"

# saved JOB PATH: prints that file of task 1's last checkpoint.
saved() {
    souk fetch "$1" partial --partial >/dev/null && cat "partial/1/checkpoint/files/$2"
}

# saved_is JOB PATH TEXT
saved_is() {
    [[ $(saved "$1" "$2") == "$3" ]]
}

# task_has JOB JQ_CONDITION
task_has() {
    json_holds "$2" souk status "$1" 1
}

# prints_live JOB EXTENDED_REGEX [STREAM]: in task 1's running seat.
prints_live() {
    local run
    run=$(souk status "$1" 1 --json | jq '.runs[] | select(.fate == "running").run')
    api GET "/api/jobs/$1/runs/$run/${3:-stdout}" | grep -E "$2"
}

# saved_differs JOB PATH TEXT
saved_differs() {
    saved "$1" "$2" >seen && [[ $(cat seen) != "$3" ]]
}

# has_grown SELLER PATH BYTES: in the folder of its run.
has_grown() {
    (($(stat -c %s "$(home_of "$1")"/runs/*/work/"$2") > $3))
}

received_by() {
    SOUK_HOME=$(home_of "$1") api GET /metrics | awk '/file.*direction="received"/ { print $2 }'
}

test_a_counter_survives_a_killed_seller_and_loses_nothing_to_pause() {
    start_gated_market 2
    on seller2 pause >/dev/null
    local job seen
    job=$(souk submit --quiet --mac 1 --require gate --checkpoint n --checkpoint-every 0.2s \
        --output '*' -- sh -c 'i=$(cat n 2>/dev/null || echo 0); echo "from $i"
            until grep -qs done /souk/gate/open; do
                [ $i -lt 20 ] || [ -e /souk/gate/open ] || { sleep 0.02; continue; }
                i=$((i + 1)); echo $i >n; echo "at $i"; sleep 0.01
            done')
    wait_until saved_is "$job" n 20
    assert_match "$(souk status "$job")" 'Checkpoints +task 1: .* of work \(.*seller1'
    kill_peer seller1
    open_gate seller2
    on seller2 resume >/dev/null
    restart_peer seller1
    on seller1 pause >/dev/null
    wait_until prints_live "$job" '^at 25$'
    seen=$(prints_live "$job" '^at' | tail -n 1)
    on seller2 pause >/dev/null
    open_gate seller1 'done'
    on seller1 resume >/dev/null
    wait_until job_has "$job" '.state == "succeeded"'

    souk fetch "$job" results >/dev/null
    (($(cat results/1/files/n) >= ${seen#at }))
    assert_equal "$(grep from results/1/stdout | uniq | xargs)" \
        "from 0 from 20 from $(cat results/1/files/n)"
    assert_equal "$(sed -n 's/at //p' results/1/stdout | head -n 25)" "$(seq 25)"
    task_has "$job" '.checkpoint == null and all(.runs[]; .fate | test("checkpoint") | not) and
        (.runs[] | select(.fate == "won") | [.resumed[].seller.name] | unique) ==
        ["seller1", "seller2"]' >/dev/null
    assert_match "$(souk status "$job" 1)" 'went on from .* by .*seller2.*, and before that .*seller1'
    assert_equal "$(souk stats "$job" --json | jq .runs)" \
        "$(souk status "$job" 1 --json | jq '.runs | length')"
}

test_a_torn_file_is_never_saved() {
    start_market 1
    local job text='' versions
    job=$(souk submit --quiet --checkpoint state --checkpoint-every 0.1s -- sh -c '
        mkdir state; mkfifo state/pipe; ln -s /etc/passwd state/link
        while i=$((i + 1)); do { printf "$i "; sleep 0.03; echo $i; } >state/n; sleep 0.01; done')
    for ((versions = 0; versions < 5; versions++)); do
        wait_until saved_differs "$job" state/n "$text"
        text=$(cat seen)
        assert_match "$text" "^[0-9]+ ${text%% *}\$"
    done
    assert_equal "$(ls partial/1/checkpoint/files/state)" n
    souk cancel "$job" >/dev/null

    # A file that stays open is not saved at the end of the grace either, and the user is told.
    job=$(souk submit --quiet --checkpoint log --checkpoint-every 0.1s --grace 0.1s -- \
        sh -c 'trap "" TERM; exec 3>log; echo half >&3; sleep 600')
    wait_until prints_live "$job" "no checkpoint can be saved: 'log' stays open" stderr
    on seller1 pause >/dev/null
    wait_until task_has "$job" '.runs[0].fate == "returned"'
    job_has "$job" '.checkpointed == []' >/dev/null
    souk cancel "$job" >/dev/null
}

test_a_file_whose_writer_the_signal_killed_is_not_saved() {
    start_market 1
    local job
    job=$(souk submit --quiet --checkpoint log --checkpoint-every 0 -- \
        sh -c 'trap "exit 1" TERM; { echo half; echo begun >&2; sleep 600; } >log & wait')
    wait_until prints_live "$job" begun stderr
    on seller1 pause >/dev/null
    wait_until task_has "$job" '.runs[0].fate == "returned"'
    job_has "$job" '.checkpointed == []' >/dev/null
    souk cancel "$job" >/dev/null
}

test_a_submit_file_restarts_on_its_exit_code_and_a_retry_goes_on() {
    start_market 1
    cat >count.sh <<'SCRIPT'
#!/bin/sh
i=$(($(cat n 2>/dev/null || echo 0) + 1))
echo $i | tee n
[ $i -ge 3 ] || exit 85
SCRIPT
    printf '%s\n' 'executable = count.sh' 'checkpoint_exit_code = 85' queue >count.sub
    local job
    job=$(souk submit --quiet count.sub)
    wait_until job_has "$job" '.state == "succeeded"'
    assert_equal "$(souk logs "$job" | xargs)" '1 2 3'
    assert_json "$(souk stats "$job" --json)" '.runs == 1'

    # It would start hundreds of times if nothing held it back.
    job=$(souk submit --quiet --mac 1 --checkpoint n --checkpoint-exit 85 --time-limit 0.5s -- \
        sh -c 'i=$(($(cat n 2>/dev/null || echo 0) + 1)); echo $i >n; [ $i = 13 ] || exit 85')
    assert_exit 1 souk wait "$job"
    task_has "$job" '.result.outcome == "time_limit"' >/dev/null
    (($(saved "$job" n) <= 12))
    until souk retry "$job" >/dev/null && souk wait "$job" >/dev/null 2>&1; do
        ((SECONDS < PATIENCE_S)) || fail "retries do not go on from the checkpoint"
    done
}

test_a_checkpoint_on_its_way_outlasts_its_run() {
    start_gated_market 1
    local job buyer
    job=$(souk submit --quiet --mac 1 --require gate --checkpoint big --checkpoint n \
        --checkpoint-exit 85 -- sh -c '[ -e n ] || { echo waiting; '"$AWAIT_GATE"'; }
            [ "$(cat n)" != 2 ] || { echo torn >n; touch restarted; exec sleep 600; }
            head -c 1M /dev/urandom >big; echo $(($(cat n) + 1)) >n; exit 85')
    wait_until prints_live "$job" waiting
    buyer=$(pid_of buyer)
    kill -STOP "$buyer"
    open_gate seller1
    wait_until compgen -G "$(home_of seller1)/runs/*/work/restarted"
    on seller1 pause >/dev/null
    wait_until eval '! compgen -G "$(home_of seller1)/runs/*/work/restarted"'
    kill -CONT "$buyer"
    wait_until saved_is "$job" n 2
    assert_equal "$(wc -c <partial/1/checkpoint/files/big)" $((1 << 20))
    souk cancel "$job" >/dev/null
}

test_a_checkpoint_that_was_passed_over_is_sent_again() {
    start_market 1
    souk config set result-size 64K >/dev/null
    local job
    job=$(souk submit --quiet --mac 1 --checkpoint big --checkpoint-every 0.1s -- \
        sh -c 'head -c 1M /dev/urandom >new; mv new big; sleep 0.5; echo idle; sleep 600')
    wait_until prints_live "$job" idle
    job_has "$job" '.checkpointed == []' >/dev/null
    souk config set result-size 1G >/dev/null
    wait_until job_has "$job" '.checkpointed != []'
    souk cancel "$job" >/dev/null
}

test_a_bad_checkpoint_gives_way_to_the_one_before() {
    start_gated_market 1
    local job
    job=$(souk submit --quiet --mac 1 --require gate --checkpoint n --checkpoint-every 0.1s -- \
        sh -c 'if [ -e n ]; then cat n; grep -q good n; exit; fi
            echo good >n; '"$AWAIT_GATE"'; echo bad >n; sleep 600')
    wait_until saved_is "$job" n good
    open_gate seller1
    wait_until saved_is "$job" n bad
    stop_peer seller1
    restart_peer seller1
    wait_until job_has "$job" '.state == "succeeded"'
    assert_equal "$(souk logs "$job")" good
    task_has "$job" 'any(.runs[]; .fate == "failed" and .resumed[0].rejected)' >/dev/null
}

test_only_changed_chunks_travel() {
    start_gated_market 1
    start_peer keeper
    on keeper config set keep yes >/dev/null
    local job keeper_before buyer_before
    job=$(souk submit --quiet --mac 1 --keeper keeper --require gate --checkpoint big \
        --checkpoint n --checkpoint-every 0.1s -- sh -c '
            head -c 16M /dev/urandom >new; mv new big; echo 1 >n; '"$AWAIT_GATE"'
            printf changed | dd of=big bs=1M seek=7 conv=notrunc status=none
            sha256sum <big >new; mv new n; sleep 600')
    wait_until saved_is "$job" n 1
    keeper_before=$(received_by keeper) buyer_before=$(received_by buyer)
    ((keeper_before >= 16 << 20 && buyer_before >= 16 << 20))
    open_gate seller1
    wait_until saved_differs "$job" n 1
    assert_equal "$(cat seen)" "$(sha256sum <partial/1/checkpoint/files/big)"
    (($(received_by keeper) - keeper_before <= 2 << 20))
    (($(received_by buyer) - buyer_before <= 2 << 20))
    souk cancel "$job" >/dev/null
}

test_a_step_finds_its_folder_as_it_left_it() {
    start_gated_market 1
    mkdir queue
    touch queue/{first,second}
    jq -n --arg script 'if [ -e queue/first ]; then
            rm queue/first; mkdir made; touch -d "1 hour ago" made/z; touch made/a; echo ready; sleep 600
        fi; ls queue; ls -t made' '{steps: {
        work: {mac: 1, input: "queue", output: "*", checkpoint: ["queue", "made"],
         command: ["sh", "-c", $script]},
        other: {command: ["true"]}}}' >flow.json
    local job
    job=$(souk submit --quiet flow.json)
    wait_until grep -r --include stdout ready "$(home_of seller1)/runs"
    stop_peer seller1
    restart_peer seller1
    wait_until job_has "$job" '.state == "succeeded"'
    souk fetch "$job" results >/dev/null
    assert_equal "$(xargs <results/tasks/work/1/stdout)" 'ready second a z'
    assert_equal "$(cd results && find . -type f -not -path './tasks*' | sort | xargs)" \
        './made/a ./made/z'
}

# ddrescue holds its copy open, and writes which parts of it are done to a map file when it is told
# to stop. It then raises the signal again, which the script hides.
test_a_real_program_gives_the_same_result_after_three_moves() {
    command -v ddrescue >/dev/null || skip "ddrescue is not installed"
    start_gated_market 2
    on seller2 pause >/dev/null
    head -c 8M /dev/urandom >disk
    local job move from=seller1 to=seller2 size=0
    job=$(souk submit --quiet --mac 1 --require gate --input disk --checkpoint copy --checkpoint map \
        --output copy -- sh -c 'trap "exit 0" TERM; stat -c %s copy
            [ -e /souk/gate/open ] || rate=--max-read-rate=128Ki
            ddrescue --quiet $rate disk copy map')
    for move in 1 2 3; do
        wait_until has_grown "$from" copy "$size"
        on "$from" pause >/dev/null
        wait_until task_has "$job" "[.runs[] | select(.fate == \"returned\")] | length == $move"
        size=$(saved "$job" copy | wc -c)
        ((move < 3)) || open_gate "$to"
        on "$to" resume >/dev/null
        read -r from to <<<"$to $from"
    done
    wait_until job_has "$job" '.state == "succeeded"'
    souk fetch "$job" results >/dev/null
    cmp disk results/1/files/copy
    assert_equal "$(sort -nu results/1/stdout | wc -l) $(tail -n 1 results/1/stdout)" "3 $size"
}

run_tests "$@"
