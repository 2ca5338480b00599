#!/bin/bash
# kill -9, full disks and damaged state. KILLS, TASKS and SEED size the first test.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

test_a_job_survives_kills_of_every_peer() {
    local tasks=${TASKS:-150} peers=(keeper laptop seller1 seller2) id kill peer
    RANDOM=${SEED:-1}
    start_peer keeper --lease 2s
    start_peer laptop
    start_peer seller1 --sell --slots 2
    start_peer seller2 --sell --slots 2
    id=$(on laptop submit --keeper keeper --array "1-$tasks" -- sh -c 'sleep 0.03; echo {}')
    for ((kill = 0; kill < ${KILLS:-8}; kill++)); do
        peer=${peers[kill < 4 ? kill : RANDOM % 4]}
        sleep "0.$((RANDOM % 2))$((RANDOM % 10))"
        kill_peer "$peer"
        restart_peer "$peer"
    done
    on laptop wait "$id"
    on laptop fetch "$id" results
    assert_equal "$(seq -f 'results/%g/stdout' "$tasks" | xargs cat)" "$(seq "$tasks")"
    assert_json "$(on laptop ledger --json)" ".spent == $tasks"
}

test_a_killed_sellers_task_moves_on() {
    local sleep id
    sleep=$(unique_sleep)
    start_market 1
    id=$(souk submit --mac 1 -- sh -c "exec $sleep")
    wait_until processes_number 1 "$sleep"
    start_peer seller2 --sell
    kill_peer seller1
    wait_until json_holds '.busy_slots == 1' on seller2 status
    wait_until processes_number 1 "$sleep"
    souk cancel "$id"
}

test_damaged_state_is_named_and_left_alone() {
    local state
    start_peer buyer
    souk submit -- true
    stop_peer buyer
    state=$SOUK_HOME/state.db
    cp "$state" good
    for damage in "truncate --size 0" "truncate --size 6000" "shred --exact --iterations 1"; do
        $damage "$state"
        cp "$state" damaged
        assert_exit 1 souk up
        assert_match "$err" "state.db is damaged .*backup"
        cmp "$state" damaged
        cp good "$state"
    done
    restart_peer buyer
    assert_json "$(souk jobs --json)" 'length == 1'
}

test_a_file_store_that_cannot_be_opened_is_named_with_the_cause() {
    souk init
    touch "$SOUK_HOME/files"
    assert_exit 1 souk up
    assert_match "$err" "file store $SOUK_HOME/files: Not a directory"
}

# A file size limit refuses writes as a full disk does, and needs no privilege to set or lift.
test_a_full_disk_loses_nothing() {
    local id
    start_market 1
    on seller1 pause
    id=$(souk submit --array 1-5 -- echo {})
    prlimit --pid "$(pid_of buyer)" --fsize=4096:
    on seller1 resume
    wait_until grep -q "Nothing is acknowledged" "$SOUK_HOME/peer.log"
    assert_exit 1 souk submit -- true
    assert_match "$err" "free"
    assert_exit 1 souk doctor
    assert_json "$(on seller1 ledger --json)" '.earned == 0'

    prlimit --pid "$(pid_of buyer)" --fsize=unlimited:
    souk wait "$id"
    assert_equal "$(souk logs "$id" 5)" 5
}

run_tests "$@"
