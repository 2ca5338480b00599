#!/bin/bash
# A real market runs real jobs.
# shellcheck disable=SC2016 # Single quotes hold the jobs' own scripts.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

test_a_job_runs_on_a_seller_found_only_through_the_dht() {
    start_peer founder
    start_peer alice
    start_peer bob --sell --slots 1
    head -c 300000 /dev/urandom >data
    assert_exit 0 on alice run --input data -- sha256sum data
    assert_equal "$out" "$(sha256sum data)"
    assert_equal "$err" ""
    assert_json "$(on alice ledger --json)" '.spent == 1 and .peers[0].name == "bob"'
    assert_json "$(on founder jobs --kept --json)" 'length == 0'
}

test_streams_and_exit_status_pass_through() {
    start_market 1
    assert_exit 3 souk run -- sh -c 'echo a; echo b >&2; exit 3'
    assert_equal "$out" a
    assert_equal "$err" b
    assert_exit 137 souk run -- sh -c 'exit 137'
    assert_json "$(souk status last --json)" '.failures[0].result.exit_status == 137'
    assert_exit 139 souk run -- sh -c 'kill -SEGV $$'
    assert_match "$err" 'killed by signal 11'
    assert_json "$(souk status last --json)" '.state == "failed" and .paid == 0'
    assert_exit 1 souk wait last
    assert_exit 127 souk run -- no-such-command
    assert_match "$err" no-such-command
    assert_json "$(souk ledger --json)" '.spent == 0'
}

test_three_of_five_compete_and_the_losers_are_stopped_with_their_children() {
    start_gated_market 5
    child=$(unique_sleep)
    id=$(souk submit --quiet --mac 3 --require gate -- sh -c "$child & $AWAIT_GATE")
    wait_until processes_number 3 "$child"
    winner=$(souk status "$id" 1 --json | jq -r '.runs[1].seller.name')
    open_gate "$winner"
    souk wait "$id"
    wait_until processes_number 0 "$child"
    assert_json "$(souk status "$id" 1 --json)" \
        "(.runs | map(.fate) | sort) == [\"lost\", \"lost\", \"won\"] and
         .result.seller.name == \"$winner\""
    assert_json "$(souk ledger --json)" ".spent == 1 and (.peers | map(.name)) == [\"$winner\"]"
}

test_eight_long_tasks_all_start_on_eight_slots() {
    start_market 4 --slots 2
    child=$(unique_sleep)
    id=$(souk submit --quiet --array 1-8 -- sh -c "$child")
    wait_until job_has "$id" '.tasks.running == 8'
    wait_until processes_number 8 "$child"
    assert_exit 0 souk cancel "$id"
    wait_until processes_number 0 "$child"
    assert_json "$(souk status "$id" --json)" '.state == "cancelled" and .paid == 0'
    assert_exit 1 souk wait "$id"

    assert_exit 1 souk run -- false
    assert_json "$(souk status last 1 --json)" '.state == "failed" and (.runs | length) <= 4'
}

test_calls_and_peers_are_listed() {
    start_market 1
    id=$(souk submit --quiet --name huge --ram 9000G --array 1-7 -- true)
    wait_until json_holds "map(.id) == [\"$id\"]" on seller1 calls
    assert_json "$(on seller1 calls "$id" --json)" '.[0].tasks == 7 and .[0].buyer.name == "buyer"'
    assert_match "$(on seller1 calls "${id:0:6}")" "${id:0:12} +buyer +7 .* huge"
    assert_match "$(souk peers)" "$(id_of seller1 | cut -c 1-12) +seller1 +127.0.0.1:[0-9]+ +selling"
    souk cancel "$id" >/dev/null
    wait_until json_holds 'length == 0' on seller1 calls
}

test_a_printed_id_survives_a_kill() {
    start_peer buyer
    id=$(souk submit --quiet -- echo kept)
    kill_peer buyer
    assert_exit 1 souk status "$id"
    assert_match "$err" 'souk up'
    restart_peer buyer
    start_peer seller --sell --slots 1
    souk wait "$id"
    assert_equal "$(souk logs "$id")" kept
}

run_tests "$@"
