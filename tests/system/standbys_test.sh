#!/bin/bash
# Jobs that survive the loss of their keeper.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/system/standbys.sh
source "$(dirname "$0")/standbys.sh"

# Task 1 is one long run, which holds up the last three. Each task prints when it starts.
submit_gated_array() {
    head -c 300000 /dev/urandom >data
    on laptop submit --mac 1 --require gate --array 1-6 --input data --output copy -- \
        sh -c "echo {}; case {} in 1 | 4) $AWAIT_GATE ;; esac; cp data copy" 2>note
}

# assert_complete JOB
assert_complete() {
    local task
    on laptop wait "$1"
    assert_equal "$(on laptop logs "$1")" "$(seq 6)"
    on laptop fetch "$1" results >/dev/null
    for task in {1..6}; do
        cmp data "results/$task/files/copy"
    done
    assert_json "$(on laptop status "$1" --json)" '.paid == 6 and .overspent == 0'
    assert_json "$(on seller metrics --json)" '.souk_runs_started_total == 6'
    wait_until ledgers_agree
}

test_two_keepers_are_lost_in_turn_while_the_buyer_is_off() {
    local id later
    start_keepers 1s second third
    add_gated_seller seller --slots 2
    id=$(submit_gated_array)
    assert_match "$(cat note)" 'may sleep.*second stands by'
    kill_peer laptop
    wait_until has_earned seller 2
    assert_json "$(on second status --json)" '.open_jobs == 0 and .standing_by == 1'
    assert_json "$(on second jobs --kept --json)" '. == []'
    assert_json "$(on second metrics --json)" '.souk_kept_for_others_bytes >= 300000'

    kill_peer founder
    wait_until peer_sees second "$id" '.keeper.name == "second" and .standby.state == "ready"'
    assert_json "$(on second jobs --kept --json)" 'length == 1'
    kill_peer second
    open_gate seller
    wait_until has_earned seller 6

    restart_peer laptop
    assert_complete "$id"
    assert_match "$(on laptop status "$id")" 'Keeper +third, which took over'
    on laptop ledger --csv >receipts.csv
    on laptop ledger --verify receipts.csv

    later=$(on laptop submit -- true)
    peer_sees laptop "$later" '.keeper.name == "third"' >/dev/null
}

test_a_checkpoint_outlives_its_keeper_and_its_seller() {
    local id
    start_keepers 1s second
    add_gated_seller seller
    id=$(on laptop submit --mac 1 --require gate --checkpoint state --checkpoint-every 0.1s \
        --output state -- sh -c "[ -e state ] || { head -c 300K /dev/urandom >state; $AWAIT_GATE; }")
    wait_until json_holds '.checkpoint != null' on laptop status "$id" 1
    on laptop fetch "$id" partial --partial >/dev/null
    kill_peer seller
    wait_until peer_sees laptop "$id" '.tasks.running == 0'
    kill_peer laptop
    kill_peer founder
    on second config set share "gate=$scratch/gates/seller" >/dev/null
    on second config set sell yes >/dev/null
    restart_peer laptop
    on laptop wait "$id"
    on laptop fetch "$id" results >/dev/null
    cmp partial/1/checkpoint/files/state results/1/files/state
}

test_a_workflow_goes_on_with_its_temporaries_and_its_keeper_gives_way() {
    local id after
    start_keepers 1s second
    add_gated_seller seller --slots 1
    cat >flow.json <<END
{"mac": 1, "steps": {
  "make": {"temporary": "t", "output": "made",
           "command": "head -c 1M /dev/urandom >t; cksum <t >made"},
  "hold": {"require": "gate", "input": "t", "temporary": "u", "command": "$AWAIT_GATE; cp t u"},
  "read": {"input": ["t", "u"], "output": "read", "command": "cmp t u && cksum <u >read"}}}
END
    id=$(on laptop submit flow.json)
    after=$(on laptop submit --from "$id" -- sh -c 'find . -name read | xargs cat')
    kill_peer laptop
    wait_until job_has "$id" '.tasks.succeeded == 1 and .tasks.running >= 1'
    kill_peer founder
    wait_until peer_sees second "$id" '.keeper.name == "second"'
    restart_peer founder
    wait_until job_has "$id" '.state == "cancelled"'
    open_gate seller
    wait_until has_earned seller 4

    restart_peer laptop
    on laptop wait "$after"
    on laptop fetch "$id" results >/dev/null
    assert_equal "$(on laptop logs "$after")" "$(cat "$(find results -name made -type f)")"
    assert_json "$(on laptop status "$id" --json)" '.paid == 3 and .overspent == 0'
    assert_json "$(on seller metrics --json)" '.souk_runs_started_total == 4'
}

test_a_seller_can_stand_by_and_its_copy_is_cleared() {
    local id
    start_peer founder
    add_gated_seller seller --slots 2 --keep
    start_peer laptop
    souk config set standby seller
    on laptop peers >/dev/null
    id=$(submit_gated_array)
    wait_until peer_sees laptop "$id" '.tasks.succeeded == 2'
    open_gate seller
    assert_complete "$id"
    wait_until is_cleared seller "$id"
}

test_a_buyer_takes_over_by_itself_and_its_own_job_is_not_taken() {
    local id own
    start_keepers 1s second
    add_gated_seller seller --slots 2
    own=$(on laptop submit --keeper self --ram 9000G -- true)
    id=$(on laptop submit --standby none --require gate -- sh -c "$AWAIT_GATE; echo kept")
    wait_until peer_sees laptop "$id" '.tasks.running == 1 and .standby == null'
    kill_peer founder
    wait_until peer_sees laptop "$id" '.keeper.name == "laptop" and .keeper_changed'
    open_gate seller
    on laptop wait "$id"
    assert_equal "$(on laptop logs "$id")" kept
    assert_json "$(on seller metrics --json)" '.souk_runs_started_total == 1'
    peer_sees laptop "$own" '.standby == null and (.may_sleep | not)' >/dev/null
    assert_exit 1 on second status "$own"
}

run_tests "$@"
