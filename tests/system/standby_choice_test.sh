#!/bin/bash
# Which standbys a job gets, and what is left of a market whose founder is gone.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/system/standbys.sh
source "$(dirname "$0")/standbys.sh"

# standbys_of OPTION_OF_SUBMIT...
standbys_of() {
    on laptop submit --json "$@" -- true | jq -r '[.standby.order[]?.name] | join(" ")'
}

# refuses MESSAGE OPTION_OF_SUBMIT...
refuses() {
    assert_exit 2 on laptop submit "${@:2}" -- true
    assert_match "$err" "$1"
}

doctor_on_standbys() {
    on "$1" doctor --json | jq -r '.[] | select(.check == "standby") | "\(.status): \(.message)"'
}

test_a_job_gets_the_standbys_that_its_buyer_accepts() {
    local id
    start_keepers 60s second third
    start_peer desk
    wait_until json_holds 'any(.name == "desk")' on laptop peers
    assert_equal "$(standbys_of)" 'second third'
    assert_equal "$(standbys_of --standby none)" ''
    assert_equal "$(standbys_of --standby third --standby second)" 'third second'
    assert_equal "$(standbys_of --standby third)" third
    assert_equal "$(standbys_of --after last)" third
    assert_equal "$(standbys_of --ban-seller second)" third
    assert_equal "$(standbys_of --keeper self)" ''
    refuses 'second .* is ruled out as a seller' --standby second --ban-seller second
    refuses 'desk .* does not keep jobs' --standby desk
    refuses "is the job's keeper" --standby founder
    refuses 'is the buyer' --standby self
    refuses 'not both' --standby none --standby second
    refuses 'only its buyer can keep' --standby second --validate true

    on laptop config set standby third
    assert_equal "$(standbys_of --validate true)" ''
    id=$(on laptop submit --keeper self -- true 2>note)
    assert_match "$(cat note)" 'kept here, and this machine may sleep.*third stands by'
    assert_match "$(on laptop status "$id")" 'Standby +third is ready'
    on laptop submit --keeper self --standby none -- true >/dev/null
    assert_exit 0 on laptop submit --after last --standby third -- true
    assert_match "$err" 'must stay up.*third stands by, but may lack a job'
    assert_exit 2 souk config set standby second third desk laptop founder
}

test_a_job_can_be_taken_back_again_from_its_standby() {
    local id
    start_keepers 1s second third
    id=$(on laptop submit -- echo mine)
    on laptop take-back "$id"
    wait_until peer_sees laptop "$id" '.standby | .state == "ready" and .peer.name == "second"'
    kill_peer laptop
    wait_until peer_sees second "$id" '.keeper.name == "second"'
    restart_peer laptop
    wait_until peer_sees laptop "$id" '.keeper.name == "second"'
    on laptop take-back "$id"
    start_peer seller --sell
    on laptop wait "$id"
    peer_sees laptop "$id" '.keeper.name == "laptop" and .paid == 1 and .overspent == 0' >/dev/null
    wait_until is_cleared third "$id"
}

test_an_invitation_outlives_its_maker() {
    local invitation
    start_keepers 60s
    start_peer second
    start_peer seller --sell --keep
    assert_match "$(doctor_on_standbys laptop)" '^warning: jobs rest on one machine, founder'
    wait_until json_holds 'any(.name == "seller")' on laptop peers
    on laptop config set standby seller
    assert_match "$(doctor_on_standbys laptop)" 'warning: jobs rest on one machine, founder'
    on laptop config unset standby
    assert_exit 0 souk config set standby second
    assert_match "$err" 'second .* run .souk config set keep yes. there'
    on second config set keep yes
    assert_match "$(doctor_on_standbys founder)" '^ok: second'
    assert_match "$(doctor_on_standbys laptop)" '^ok: second .* stands by for founder'

    invitation=$(souk invite 2>/dev/null)
    kill_peer founder
    on newcomer join "$invitation" >/dev/null
    start_peer newcomer
    stop_peer laptop
    restart_peer laptop
    # Both keep jobs, but only a standby is trusted with them.
    for buyer in newcomer laptop; do
        wait_until json_holds 'map(select(.online and .keeps)) | length == 2' on $buyer peers
        assert_json "$(on $buyer submit --json -- true)" '.keeper.name == "second"'
        on $buyer wait last
    done
}

test_a_standby_that_was_removed_gets_no_more_jobs() {
    start_keepers 60s second third
    on newcomer join "$(souk invite 2>/dev/null)" >/dev/null
    start_peer newcomer
    souk config set standby third
    souk config set keep no
    wait_until json_holds 'map(select(.keeps).name) | sort == ["second", "third"]' on newcomer peers
    assert_json "$(on newcomer submit --json -- true)" '.keeper.name == "third" and .standby == null'
}

test_a_standby_that_keeps_a_job_has_only_its_own_inviters_standbys() {
    start_keepers 60s second third
    start_peer desk --keep
    wait_until json_holds 'any(.name == "desk")' on laptop peers
    on laptop config set standby desk
    on newcomer join "$(on laptop invite 2>/dev/null)" >/dev/null
    start_peer newcomer
    wait_until json_holds 'length == 5' on newcomer peers
    assert_json "$(on newcomer submit --json --keeper second -- true)" \
        '[.standby.order[].name] == ["third"]'
}

test_a_job_that_its_keeper_did_not_take_has_its_buyers_standbys() {
    start_keepers 60s second third
    souk config set standby second
    on laptop config set standby third
    # The keeper seems willing, but cannot save the inputs.
    rm -r "$SOUK_HOME/files"
    touch "$SOUK_HOME/files"
    head -c 300000 /dev/urandom >data
    assert_json "$(on laptop submit --json --input data -- true)" \
        '.kept_here and .may_sleep and [.standby.order[].name] == ["third"]'
    assert_equal "$(standbys_of --input data --standby second)" second
    assert_equal "$(standbys_of --input data --ban-seller third)" ''
}

test_a_standby_shows_that_a_job_has_ended() {
    local id
    start_keepers 60s second
    id=$(on laptop submit -- true)
    stop_peer laptop
    start_peer seller --sell
    wait_until peer_sees second "$id" '.state == "succeeded"'
    on second wait "$id"
    assert_exit 1 on second forget "$id"
    assert_match "$err" 'until its buyer has collected it'
}

run_tests "$@"
