#!/bin/bash
# A buyer's controls over its queue: lists of ranges, holding, max-running and other limits.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/system/standbys.sh
source "$(dirname "$0")/standbys.sh"

test_tasks_of_a_list_of_ranges_keep_their_numbers() {
    start_market 1
    assert_equal "$(souk run --array 10-20:10,3,5-6 -- echo {} | xargs)" '3 5 6 10 20'
    assert_equal "$(souk logs last 10)" 10
    assert_json "$(souk status last 20 --json)" '.task == 20'
    assert_exit 1 souk logs last 4
    assert_match "$err" "no task '4'; its tasks run from 3 to 20, as its array lists them"
    souk fetch last results >/dev/null
    assert_equal "$(cat results/6/stdout)" 6
    assert_equal "$(souk fetch last --table | cut -d, -f1 | xargs)" 'task 3 5 6 10 20'

    # shellcheck disable=SC2016
    echo '{"steps": {"a": {"array": "2,9%1", "command": "echo $SOUK_TASK"}}}' >flow.json
    assert_json "$(souk submit --dry-run --json flow.json)" '.steps[0].max_running == 1'
    souk run flow.json >/dev/null
    assert_equal "$(souk logs last a/9)" 9
}

test_max_running_and_hold_decide_what_starts() {
    local id
    start_gated_market 1 --slots 4
    id=$(souk submit --array 1-6%2 --estimate 1h --require gate -- sh -c "$AWAIT_GATE")
    wait_until job_has "$id" '.tasks.running == 2 and .waiting == "its max-running of 2 is reached"'
    assert_json "$(souk status "$id" --json)" '.time_left_s > 2.9 * 3600 and .time_left_s <= 3 * 3600'
    assert_match "$(souk status "$id")" 'Ends +in about [23]h.*Queue +max-running 2'

    assert_match "$(souk amend "$id" --max-running 3 --priority -4)" 'priority -4 and max-running 3'
    wait_until json_holds '.souk_runs_started_total == 3' on seller1 metrics
    assert_match "$(souk hold "$id")" 'is held. Its 3 running tasks go on'
    api POST "/api/jobs/$id/amend" --data '{"max_running": null}' >/dev/null
    open_gate seller1
    wait_until job_has "$id" '.tasks.succeeded == 3'
    kill_peer buyer
    restart_peer buyer
    souk run -- true # The seller has had its chance.
    assert_json "$(souk status "$id" --json)" '.held and .priority == -4 and .max_running == null and
        .tasks.queued == 3 and .estimated_end == null and (.waiting | contains("it is held"))'
    assert_match "$(souk jobs --open)" ' held '

    assert_exit 1 souk amend "$id" --max-running 0
    assert_match "$err" 'max_running: 0 is too little'
    assert_exit 2 souk amend "$id"
    souk release "$id" >/dev/null
    souk wait "$id"
    assert_exit 1 souk hold "$id"
    assert_match "$err" 'the job has ended'
}

test_a_retry_with_other_limits_keeps_what_has_succeeded() {
    local id
    start_market 1 --slots 2
    # shellcheck disable=SC2016
    id=$(souk submit --array 1,4 --storage 1M --allow-seller seller1 -- \
        sh -c '[ $SOUK_TASK = 1 ] || head -c 3M /dev/zero >big')
    assert_exit 1 souk wait "$id"
    assert_match "$err" 'task 4.*disk limit'
    assert_exit 1 souk retry "$id" --ram lots
    assert_match "$err" '^souk: ram: '
    souk retry "$id" --storage 8M --time-limit 1h >/dev/null
    souk wait "$id"
    assert_json "$(souk status "$id" --json)" \
        '.paid == 2 and .terms.storage_bytes == 8388608 and .terms.time_limit_s == 3600'
    assert_json "$(souk status "$id" 1 --json)" '.runs | length == 1'

    jq -n '{allow_seller: "seller1", steps: {a: {command: "sleep 0.2", time_limit: "10ms"},
        b: {command: "true", after: "a", ram: "64M", time_limit: "2h"}}}' >flow.json
    assert_exit 137 souk run flow.json
    assert_exit 1 souk retry last --step c --ram 1G
    assert_match "$err" "no step 'c'"
    souk retry last --step b --ram 32M >/dev/null
    souk retry last --time-limit 1h >/dev/null
    assert_json "$(souk status last --json)" \
        '[.steps[].terms | .time_limit_s, .ram_bytes] == [3600, null, 7200, 33554432]'
    souk wait last
}

test_amendments_reach_a_keeper_and_its_standby() {
    local id
    start_keepers 1s second
    add_gated_seller seller --slots 2
    id=$(on laptop submit --hold --array 1-2 --ram 1T --output big -- \
        sh -c 'echo {}; head -c 2M /dev/urandom >big')
    # Only the raised storage limit lets these two take such results.
    on second config set result-size 1M
    on laptop config set result-size 1M
    on laptop retry "$id" --ram 64M --storage 8M >/dev/null
    assert_json "$(on laptop amend "$id" --max-running 1 --json)" '.amendment_pending == false'
    kill_peer laptop
    wait_until peer_sees second "$id" '.max_running == 1'
    kill_peer founder
    wait_until peer_sees second "$id" '.keeper.name == "second" and (.waiting // "" | contains("held"))'

    restart_peer laptop
    on laptop release "$id" >/dev/null
    on laptop wait "$id"
    assert_equal "$(on laptop logs "$id" | xargs)" '1 2'
}

test_tiny_tasks_run_once_each_and_one_at_a_time_in_one_slot() {
    start_market 1 --slots 1 --sandbox none
    # Task 150 outlasts the wait of the one behind it.
    # shellcheck disable=SC2016
    souk run --array 1-300 --mac 1 -- sh -c \
        'echo "$1" >>"$0"; [ "$1" != 150 ] || sleep 0.3; echo "$1" >>"$0"' "$PWD/log" {}
    assert_equal "$(uniq log | sort -n | xargs)" "$(seq 300 | xargs)"
    assert_equal "$(wc -l <log)" 600
}

run_tests "$@"
