#!/bin/bash
# Starting, stopping and configuring peers.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

peer_is() {
    json_holds "any(.name == \"$1\" and .state == \"$2\")" souk peers
}

test_up_names_what_stops_it() {
    assert_exit 1 souk up
    assert_match "$err" "souk init"
    start_peer first
    assert_exit 1 souk up
    assert_match "$err" "already up \(process $(pid_of first) "
    souk invite 2>/dev/null | on second join - >/dev/null
    assert_exit 1 on second up --listen "$(cat "$(home_of first).address")"
    assert_match "$err" "in use; give --listen another port"
    assert_exit 1 on second up --listen 127.0.0.1:0 --sell --share data=/no/such/folder
    assert_match "$err" "share: cannot read /no/such/folder"
    assert_exit 2 on second up --slots many
    assert_match "$err" "--slots: 'many'"
}

test_the_address_is_remembered_and_a_name_leads_to_it() {
    start_peer first --advertise localhost
    stop_peer first
    souk up --json --advertise localhost >up.json
    jq .pid up.json >"$(home_of first).pid"
    assert_equal "$(jq -r .listening up.json)" "$(cat "$(home_of first).address")"
    start_peer second
    wait_until peer_is second buying
}

test_peers_rejoin_without_their_inviter() {
    start_market 2
    wait_until json_holds 'any(.name == "seller2")' on seller1 peers
    stop_peer buyer
    stop_peer seller1
    on seller1 config set name back
    : >"$(home_of seller1).options"
    restart_peer seller1
    assert_equal "$(on seller1 run -- echo found)" found
}

test_settings_apply_live_and_a_bad_one_does_not_stay() {
    start_market 1
    on seller1 config set slots 3
    wait_until json_holds 'any(.slots == 3)' souk peers
    assert_exit 2 on seller1 config set policy none-such
    assert_match "$err" "choose among"
    assert_exit 0 on seller1 config check
    assert_equal "$(on seller1 config get policy)" fair
}

test_seats_go_back_free_of_charge_when_selling_stops() {
    local sleep id later
    sleep=$(unique_sleep)
    later=$(((10#$(date +%H) + 5) % 24))
    start_market 1 --on-return stop
    id=$(souk submit -- sh -c "exec $sleep")
    for stop in pause "config set hours $later:00-$later:30" "config set sell no"; do
        wait_until processes_number 1 "$sleep"
        # shellcheck disable=SC2086 # The command's words are meant to split.
        on seller1 $stop
        wait_until processes_number 0 "$sleep"
        wait_until job_has "$id" '.tasks.queued == 1 and .tasks.failed == 0'
        on seller1 resume
        on seller1 config set hours ""
        on seller1 config set sell yes
    done
    wait_until processes_number 1 "$sleep"
    stop_peer seller1
    processes_number 0 "$sleep"
    wait_until job_has "$id" '.tasks.queued == 1 and .tasks.failed == 0'
}

test_a_pause_outlasts_a_restart() {
    start_market 1
    on seller1 pause
    stop_peer seller1
    wait_until peer_is seller1 offline
    restart_peer seller1
    wait_until peer_is seller1 paused
}

test_draining_finishes_the_run() {
    local id
    start_market 1
    id=$(souk submit -- sh -c 'sleep 0.7; echo whole')
    wait_until job_has "$id" '.state != "queued"'
    on seller1 down --drain
    rm "$(home_of seller1).pid"
    assert_json "$(souk status "$id" --json)" '.state == "succeeded"'
}

test_bans_hold_on_both_sides() {
    local id
    start_market 3
    souk config set ban-sellers seller1
    on seller2 config set ban-buyers buyer
    id=$(souk submit --array 1-20 -- true)
    souk wait "$id"
    wait_until json_holds '.earned == 20' on seller3 ledger
}

test_a_cloned_key_is_reported() {
    start_market 1
    mkdir "$(home_of clone)"
    cp "$(home_of seller1)"/{identity.key,market.json} "$(home_of clone)"
    start_peer clone
    wait_until json_holds 'any(.duplicated)' souk peers
    assert_exit 1 on clone doctor
    assert_match "$out$err" "same key"
}

test_metrics_count_runs() {
    start_market 1
    souk run -- true
    SOUK_HOME=$(home_of seller1) api GET /metrics >metrics
    grep -qx 'souk_runs_started_total 1' metrics
    assert_exit 1 grep -Ev '^(# (HELP|TYPE) souk_|souk_[a-z_]+(\{[a-z]+="[^"]*"\})? [0-9]+$)' metrics
}

test_the_log_is_capped() {
    start_peer first
    truncate --size 5M "$SOUK_HOME/peer.log"
    souk pause
    assert_match "$(cat "$SOUK_HOME/peer.log")" '^[0-9-]{10} [0-9:.]{12} paused'
    [[ -s $SOUK_HOME/peer.log.1 ]]
}

run_tests "$@"
