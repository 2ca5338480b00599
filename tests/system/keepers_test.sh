#!/bin/bash
# Jobs kept by another peer, and replacing the market's secret.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# `keeper` founds the market, so it keeps jobs.
start_keeper_and_laptop() {
    start_peer keeper "$@"
    start_peer laptop
    wait_until json_holds 'any(.name == "keeper")' on laptop peers
}

keeper_of() {
    on laptop status "$1" --json | jq -r .keeper.name
}

test_a_job_runs_while_its_buyer_is_off() {
    local id
    start_keeper_and_laptop
    head -c 300000 /dev/urandom >data
    id=$(on laptop submit --array 1-3 --input data --output copy -- cp data copy)
    assert_equal "$(keeper_of "$id")" keeper
    kill_peer laptop
    start_peer seller --sell
    wait_until json_holds '.earned == 3' on seller ledger
    stop_peer seller
    souk config set history 0
    stop_peer keeper
    restart_peer keeper

    restart_peer laptop
    on laptop wait "$id"
    on laptop fetch "$id" results
    cmp data results/3/files/copy
    assert_json "$(souk ledger --json)" '.spent == 0'
    restart_peer seller
    wait_until cleared "$id"
}

laptop_has() {
    json_holds "$2" on laptop status "$1"
}

test_a_keeper_restored_from_a_backup_loses_no_result_and_pays_none_twice() {
    local id
    start_keeper_and_laptop
    start_peer seller --sell --slots 1
    id=$(on laptop submit --array 1-12 -- sh -c 'sleep 0.2; echo {}')
    wait_until laptop_has "$id" '.tasks.succeeded >= 2'
    on seller pause
    stop_peer keeper
    cp -a "$(home_of keeper)" backup
    restart_peer keeper
    on seller resume
    wait_until laptop_has "$id" '.tasks.succeeded >= 7'
    on seller pause
    wait_until ledgers_agree
    stop_peer keeper
    rm -r "$(home_of keeper)"
    mv backup "$(home_of keeper)"
    stop_peer laptop
    restart_peer keeper
    on seller resume
    wait_until job_has "$id" '.waiting // "" | contains("old copy")'

    restart_peer laptop
    on laptop wait "$id"
    assert_equal "$(on laptop logs "$id")" "$(seq 12)"
    assert_json "$(on laptop status "$id" --json)" '.paid == 12 and .overspent == 0'
    wait_until json_holds '.earned == 12' on seller ledger
    ledgers_agree
}

test_a_dead_keeper_is_reported_and_keeps_its_jobs_if_it_is_back_in_time() {
    local id unwanted
    start_keeper_and_laptop
    start_peer seller --sell --slots 1 --keep
    wait_until json_holds 'any(.name == "seller")' on laptop peers
    id=$(on laptop submit --standby seller -- sleep 600)
    wait_until laptop_has "$id" '.tasks.running == 1'
    unwanted=$(on laptop submit --ram 9000G -- true)
    kill_peer keeper
    SOUK_HOME=$(home_of laptop) api POST "/api/jobs/$unwanted/cancel" >/dev/null
    wait_until laptop_has "$id" '.waiting // "" | test("keeper, does not answer; seller .* takes")'
    laptop_has "$unwanted" '.waiting | contains("will be cancelled as soon as its keeper answers")'
    restart_peer keeper
    wait_until laptop_has "$unwanted" '.state == "cancelled"'
    wait_until laptop_has "$id" '.waiting == null and .keeper.name == "keeper"'
    on laptop cancel "$id"
}

test_a_cancelled_task_keeps_what_it_had_printed() {
    local id keeper child
    start_keeper_and_laptop
    start_peer seller --sell --slots 1
    for keeper in keeper self; do
        child=$(unique_sleep)
        id=$(on laptop submit --keeper $keeper -- sh -c "seq 20000; echo warning >&2; $child")
        wait_until processes_number 1 "$child"
        on laptop cancel "$id"
        wait_until laptop_has "$id" '.state == "cancelled" and .paid == 0'
        assert_equal "$(on laptop logs "$id" 2>errors)" "$(seq 20000)"
        assert_equal "$(cat errors)" warning
        on laptop fetch "$id" $keeper >/dev/null
        assert_equal "$(sqlite3 :memory: ".import --csv $keeper/tasks.csv t" \
            'SELECT state, outcome, permanence_s FROM t')" 'cancelled|stopped|'
    done
}

# A change of settings starts a round of clearing.
cleared() {
    souk config set history 0
    ! souk status "$1"
}

# files_of_size BYTES COUNT
files_of_size() {
    [[ $(find "$SOUK_HOME/files" -type f -size "$1c" | wc -l) == "$2" ]]
}

test_only_fetched_jobs_and_their_files_are_cleared() {
    local fetched unfetched
    start_market 1
    seq 30000 >precious
    unfetched=$(souk submit --input precious -- tac precious)
    fetched=$(souk submit -- head -c 77777 /dev/zero)
    souk wait "$unfetched"
    souk wait "$fetched"
    souk fetch "$fetched" results
    find "$SOUK_HOME/files" -type f -exec touch --date '1 hour ago' {} +
    files_of_size 77777 1
    souk config set history 0
    wait_until files_of_size 77777 0
    assert_exit 1 souk status "$fetched"
    files_of_size "$(wc -c <precious)" 2
    souk logs "$unfetched" | cmp - <(tac precious)
    assert_json "$(souk ledger --json)" '.spent == 2'
}

test_a_job_is_taken_back_from_a_dead_keeper() {
    local id
    start_keeper_and_laptop
    start_peer seller --sell
    wait_until json_holds 'any(.name == "seller")' on laptop peers
    on seller pause
    id=$(on laptop submit -- echo rescued)
    kill_peer keeper
    on laptop take-back "$id"
    on seller resume
    on laptop wait "$id"
    assert_equal "$(on laptop logs "$id")" rescued
}

test_what_a_former_keeper_paid_reaches_the_buyers_ledger() {
    local id
    start_keeper_and_laptop
    start_peer seller --sell
    wait_until json_holds 'any(.name == "seller")' on laptop peers
    on seller pause
    id=$(on laptop submit --array 1-3 -- true)
    kill_peer laptop
    on seller resume
    wait_until json_holds '.earned == 3' on seller ledger
    kill_peer keeper
    restart_peer laptop
    on laptop take-back "$id"
    on laptop wait "$id"
    stop_peer laptop
    restart_peer laptop
    restart_peer keeper
    wait_until json_holds '.paid == 3 and .overspent == 3' on laptop status "$id"
    assert_match "$(on laptop status "$id")" 'Overspent +3 credits'
    assert_json "$(on laptop ledger --json)" '.spent == 6'
    wait_until cleared "$id"
}

test_a_job_stays_here_when_no_keeper_will_do() {
    start_keeper_and_laptop --keep-quota 100k
    head -c 200000 /dev/urandom >data
    assert_equal "$(keeper_of "$(on laptop submit --input data -- true)")" laptop
    assert_equal "$(keeper_of "$(on laptop submit --validate true -- true)")" laptop
    assert_exit 1 on laptop submit --keeper keeper --input data -- true
    assert_match "$err" "did not take the job: .*no room"
    souk config set keep no
    assert_equal "$(keeper_of "$(on laptop submit -- true)")" laptop
    souk config set keep yes
    wait_until json_holds 'any(.keeps)' on laptop peers
    kill_peer keeper
    assert_equal "$(keeper_of "$(on laptop submit -- true)")" laptop
}

test_a_new_secret_shuts_a_member_out_and_loses_nothing() {
    local id seller
    start_market 2
    souk run -- true
    wait_until ledgers_agree
    seller=$(id_of seller1)
    souk rotate >/dev/null
    id=$(souk submit --array 1-5 -- true)
    wait_until json_holds 'all(.name == "buyer" or .state == "offline")' souk peers
    assert_json "$(souk status "$id" --json)" '.tasks.queued == 5'

    souk invite 2>/dev/null | on seller1 join -
    souk wait "$id"
    assert_equal "$(id_of seller1)" "$seller"
    wait_until json_holds '.earned >= 5' on seller1 ledger
    assert_json "$(souk ledger --json)" '.spent == 6'
}

run_tests "$@"
