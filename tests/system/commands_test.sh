#!/bin/bash
# Usage, settings, keepers and membership, as commands.
# shellcheck disable=SC2016 # Single quotes hold the jobs' own scripts.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

test_usage_errors_name_their_cause() {
    assert_match "$(souk --version)" '^souk [0-9]+\.[0-9]+'
    for command in $(souk --help | awk '/^  / { print $1 }'); do
        assert_exit 0 souk "$command" --help
        assert_match "$out" "$command"
    done
    assert_exit 2 souk stauts
    assert_match "$err" "did you mean 'status'"
    assert_exit 2 souk kill last
    assert_match "$err" "did you mean 'cancel'"
    assert_exit 2 souk up --slot 2
    assert_match "$err" 'but there is --slots;'
    assert_exit 2 souk up --home ''
    assert_exit 2 souk config set sbatch-option --qos=low
    assert_match "$err" '`-- --qos=low`'
    assert_exit 2 souk cancel
    assert_exit 2 souk fetch last
    assert_exit 2 souk wait ""
    assert_exit 2 souk jobs --frobnicate
    for slip in --inptu:input --memory=1G:ram --timeout:time-limit -o:output; do
        assert_exit 2 souk submit "${slip%:*}" -- true
        assert_match "$err" "but has --${slip#*:};"
    done
    assert_exit 2 souk --json status
    assert_match "$err" 'goes after'
    assert_exit 2 souk ledger --csv --json
    assert_exit 1 souk submit --each absent.csv -- echo {}
    assert_match "$err" '^souk: --each: '
    printf '#!/bin/sh\r\ntrue\r\n' >windows.sh
    chmod +x windows.sh
    assert_exit 2 souk submit --dry-run -- ./windows.sh
    assert_match "$err" 'Windows line endings'
    assert_exit 2 souk submit echo hello
    assert_match "$err" 'after `--`'
    assert_exit 125 souk run
    assert_exit 125 souk run -- true
    assert_match "$err" 'souk init'
    assert_exit 1 souk join nonsense
    assert_exit 1 souk submit absent.json

    start_peer buyer
    assert_exit 2 souk submit --time-limit soon -- true
    assert_match "$err" '^souk: --time-limit: .*soon'
    assert_exit 1 souk submit --input absent -- true
    assert_match "$err" absent
    assert_exit 1 souk status ffff
    assert_equal "$(souk --home "$SOUK_HOME" jobs --json)" '[]'
    assert_exit 1 sh -c 'souk status >/dev/full'
}

test_some_commands_need_no_running_peer() {
    assert_json "$(souk submit --dry-run --json --array 1-5 --reward 2 --input absent -- true)" \
        '.tasks == 5 and .greatest_cost == 10 and .missing == ["absent"]'
    assert_exit 2 souk submit --dry-run --mac none -- true
    assert_json "$(souk schema)" '.properties | has("command")'
    assert_exit 1 souk doctor
    assert_match "$out" 'souk init'
    souk init >/dev/null
    assert_exit 0 souk invite
    assert_match "$err" 'never been up'
    souk config set slots 3
    assert_equal "$(souk config get slots)" 3
    assert_exit 2 souk config set slots many
    assert_exit 2 souk config set policy cheapest
    assert_json "$(souk config set --json -- sbatch-option --qos=low)" '. == ["--qos=low"]'
    souk config check >/dev/null
    echo '{"policy": "cheapest"}' >"$SOUK_HOME/config.json"
    assert_exit 1 souk config check
    assert_match "$err" 'policy: .*cheapest'
    echo '{"slots": "many"}' >"$SOUK_HOME/config.json"
    assert_exit 1 souk config check
    assert_match "$err" 'config.json.*slots'
    assert_exit 0 souk down
}

test_a_switch_of_up_heeds_its_value() {
    start_peer buyer --sell=no --allow-network=no --verbose yes
    assert_json "$(souk config get --json)" '(.sell or ."allow-network" | not) and .verbose'
    assert_exit 2 souk up --no-sell=no
    assert_exit 1 souk up --sell
    assert_match "$err" '`souk config set sell yes`'
}

test_a_folder_with_files_that_a_peer_would_delete_is_no_home() {
    mkdir -p project/uploads
    assert_exit 1 souk init --home project
    assert_match "$err" "'uploads' that souk did not make"
    assert_equal "$(stat -c %a project) $(ls project)" '755 uploads'
}

test_a_deleted_working_folder_is_not_taken_for_the_root() {
    mkdir gone
    cd gone
    rmdir ../gone
    assert_exit 1 souk submit --dry-run --input . -- true
    assert_match "$err" 'working folder is gone'
    souk down
}

test_open_jobs_are_listed_and_cancelled_together() {
    start_peer buyer
    for name in first second third; do
        souk submit --quiet --name "$name" -- true
    done
    souk cancel last
    assert_json "$(souk jobs --open --json)" 'map(.name) == ["second", "first"]'
    assert_equal "$(souk cancel --all | grep -c 'is cancelled')" 2
    assert_equal "$(souk jobs --open --json)" '[]'
}

test_cancelling_all_waits_for_a_silent_seller_only_once() {
    start_market 1 --slots 6
    for _ in {1..6}; do
        souk submit --quiet -- sleep 600 >/dev/null
    done
    wait_until json_holds 'map(.tasks.running) | add == 6' souk jobs
    kill -STOP "$(pid_of seller1)"
    assert_exit 0 souk cancel --all
    kill -CONT "$(pid_of seller1)"
    # Each job waits 2 s for its output, so one after another they would end 10 s apart.
    assert_json "$(souk jobs --json)" 'map(.ended[:19] + "Z" | fromdate) | max - min < 9'
}

test_a_cancelled_job_that_is_kept_here_has_ended_however_short_the_wait() {
    start_market 1
    id=$(souk submit --quiet -- sleep 600)
    wait_until job_has "$id" '.tasks.running == 1'
    kill -STOP "$(pid_of seller1)"
    answer=$(api POST "/api/jobs/$id/cancel?wait_ms=1")
    kill -CONT "$(pid_of seller1)"
    assert_json "$answer" '.state == "cancelled"'
    souk forget "$id"
}

test_a_cancellation_does_not_wait_for_deliveries() {
    start_market 1
    # The buyer's own port speaks no HTTP, so the delivery stays pending.
    id=$(souk submit --quiet --deliver "http://$(souk status --json | jq -r .listening)/" \
        --array 1-2 -- sh -c '[ "$SOUK_TASK" = 1 ] || sleep 600')
    wait_until job_has "$id" '.delivery.pending == 1'
    assert_json "$(api POST "/api/jobs/$id/cancel" --max-time 20)" '.state == "cancelled"'
    souk retry "$id" >/dev/null
    wait_until job_has "$id" '.tasks.running == 1'
    assert_json "$(api POST "/api/jobs/$id/cancel?wait_ms=1" --max-time 20)" '.state == "cancelled"'
}

test_a_fetch_fails_if_its_job_is_forgotten_meanwhile() {
    start_peer buyer
    id=$(souk submit --quiet --array 1-1000000 -- true)
    souk cancel "$id"
    souk fetch "$id" results 2>said &
    timeout "$PATIENCE_S" sh -c 'until [ -d results ]; do :; done'
    souk forget "$id"
    ! wait $! || fail "the fetch succeeded"
    assert_match "$(cat said)" 'was forgotten while'
    assert_equal "$(ls -A results)" ''
}

test_commands_that_change_things_answer_in_json_too() {
    assert_json "$(on lone init --json)" ".changed and .home == \"$(home_of lone)\""
    assert_json "$(on lone init --json)" '.changed == false'
    assert_json "$(on lone rotate --json)" '.changed'
    assert_json "$(on lone down --json)" '.was_running == false'
    start_peer buyer
    assert_json "$(souk invite | on other join --json -)" '.changed'
    id=$(souk submit -- true)
    souk submit -- true
    souk cancel "$id"
    assert_json "$(souk forget --json "${id:0:8}")" ".id == \"$id\""
    assert_json "$(souk down --json)" '.was_running and .open_jobs == 1'
    stop_peer buyer # So that no ledger is asked of it.
}

test_logs_picks_failed_tasks_and_answers_in_json() {
    start_market 1 --slots 2
    souk submit --quiet --mac 1 --array 2-500:2 -- sh -c 'echo {}; echo no >&2; exit $(({} % 4))'
    assert_exit 1 souk wait last
    assert_exit 0 souk logs last --failed
    assert_equal "$out" "$(seq 2 4 500)"
    assert_match "$err" $'^souk: task 2 exited with status 2\nno\nsouk: task 6 '
    assert_json "$(souk logs last --json)" \
        'length == 250 and all(.stdout == "\(.task)\n" and .stderr == "no\n")'

    souk submit --quiet -- sh -c 'seq 5000; printf "a\0\377" >&2'
    souk logs last --follow --json >logs.json
    assert_equal "$(jq -j '.[0].stdout' logs.json)" "$(seq 5000)"
    assert_json "$(cat logs.json)" '.[0].stderr == {base64: "YQD/"}'
    souk logs last 1 2>&1 >/dev/null | cmp - <(printf 'a\0\377')
}

test_settings_and_pauses_work_live() {
    start_market 1
    on seller1 config set slots 2
    assert_json "$(on seller1 status --json)" '.slots == 2'
    on seller1 config set ban-buyers buyer
    assert_equal "$(on seller1 config get ban-buyers)" "$(id_of buyer)"
    on seller1 config unset ban-buyers

    assert_match "$(on seller1 pause)" paused
    id=$(souk submit --quiet -- true)
    wait_until job_has "$id" '.state == "queued" and (.waiting | test("paused"))'
    assert_match "$(on seller1 resume)" selling
    souk wait "$id"
    assert_exit 0 on seller1 doctor
    assert_match "$(souk metrics)" '# TYPE souk_'
    assert_json "$(souk metrics --json)" ".souk_credits_spent_total == 1 and
        .souk_seats_total.granted >= 1 and length == $(souk metrics | grep -c '^# TYPE')"
}

test_submit_says_whether_this_machine_may_sleep() {
    start_peer founder
    start_peer laptop
    assert_exit 0 souk submit -- true
    assert_match "$err" 'must stay up'
    assert_exit 0 on laptop submit -- true
    assert_match "$err" 'founder keeps the job, so this machine may sleep'
    assert_json "$(souk jobs --kept --json)" "map(.id) == [\"$out\"]"
    assert_match "$(on laptop take-back last)" 'must stay up'
    assert_json "$(on laptop status last --json)" '.keeper.name == "laptop" and (.may_sleep | not)'
}

run_tests "$@"
