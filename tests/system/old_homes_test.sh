#!/bin/bash
# A home from each released format opens whole. Each folder in homes/ has a throw-away key, an array
# of which one task succeeded and one failed, and a job that has yet to run.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

job_named() {
    souk jobs --json | jq -r --arg name "$1" '.[] | select(.name == $name) | .id'
}

check_home() {
    local stored=$SOUK_SOURCE/tests/system/homes/$1
    SOUK_HOME=$(home_of "$1")
    mkdir -m 700 "$SOUK_HOME"
    install -m 600 "$stored"/{identity.key,market.json} "$SOUK_HOME"
    sqlite3 "$SOUK_HOME/state.db" <"$stored/state.sql"
    start_peer "$1" --sell --slots 1

    souk fetch "$(job_named "done")" results
    assert_equal "$(cat results/{1,2}/stdout results/1/files/n.txt)" $'out 1\nout 2\nfile 1'
    assert_json "$(souk status "$(job_named "done")" --json)" '.tasks.failed == 1 and .paid == 3'
    souk wait "$(job_named waiting)"
    assert_equal "$(souk logs "$(job_named waiting)")" late
    wait_until json_holds '.earned == 4 and .spent == 4' souk ledger
    souk ledger --csv | souk ledger --verify -
}

test_format_1() {
    check_home format-1
}

test_format_2() {
    check_home format-2
}

run_tests "$@"
