#!/bin/bash
# Awards, deadlines and the ledger.
# shellcheck disable=SC2016 # Single quotes hold the jobs' own scripts.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

test_award_rules_pay_whom_they_say() {
    start_market 3
    assert_exit 0 souk submit --award quorum:2 --reward 5 -- echo same
    assert_match "$err" 'at most 10 credits'
    souk wait "$out"
    assert_json "$(souk status last --json)" '.paid == 10'
    assert_json "$(souk ledger --json)" '.peers | map(.spent) == [5, 5]'

    assert_exit 125 souk run --award quorum:2 -- head -c 16 /dev/urandom
    assert_match "$err" disagreed
    assert_equal "$out" ""
    assert_json "$(souk status last --json)" '.state == "failed" and .paid == 0'

    souk run --award first:2 -- true
    assert_json "$(souk status last --json)" '.paid == 2'
    souk run --award all --mac 3 -- true
    assert_json "$(souk status last --json)" '.paid >= 1 and .paid <= 3 and .greatest_cost == 3'
    assert_exit 2 souk submit --award quorum:3 --mac 2 -- true
}

test_a_validator_and_a_list_of_sellers_decide_who_wins() {
    start_market 2
    souk run --validate 'grep -q good result/stdout' -- echo good >/dev/null
    assert_exit 125 souk run --validate 'grep -q good result/stdout' -- echo bad
    assert_equal "$out" ""
    assert_json "$(souk status last --json)" '.state == "failed" and .paid == 0'
    # The fault was the job's, so no seller's name suffers.
    assert_equal "$(sqlite3 -readonly "$SOUK_HOME/state.db" 'SELECT total(wrong) FROM reputations')" 0.0

    souk run --array 1-6 --ban-seller seller1 -- true
    assert_json "$(api GET /api/jobs/last/tasks)" 'map(.result.seller.name) | unique == ["seller2"]'
}

test_an_expired_job_keeps_its_results_and_pays_no_more() {
    start_market 1 --slots 2
    child=$(unique_sleep)
    id=$(souk submit --quiet --deadline 1s --array 1-2 -- sh -c "echo {}; [ {} = 1 ] || $child")
    assert_exit 1 souk wait "$id"
    assert_match "$err" expired
    wait_until processes_number 0 "$child"
    # On a machine too slow for even the first task, nothing is paid and nothing kept.
    paid=$(souk status "$id" --json | jq 'select(.state == "expired" and .tasks.succeeded == .paid).paid')
    assert_match "$(souk logs "$id" | xargs)" "^$(seq -s ' ' "$paid")"
    assert_match "$paid" '^[01]$'
}

test_a_debt_cap_blocks_a_buyer_until_it_settles() {
    start_market 1 --max-debt 2
    id=$(souk submit --quiet --array 1-4 -- true)
    wait_until job_has "$id" '.tasks.succeeded == 2 and (.waiting // "" | test("debt|owe"))'
    assert_match "$(on seller1 ledger)" 'buyer +2 +0 +owes you 2'
    assert_json "$(on seller1 ledger --settle buyer 2 --json)" '.balance == 0 and .earned == 2'
    souk wait "$id"
    assert_json "$(souk ledger --settle seller1 3 --json)" '.balance == -1 and .spent == 4'
    assert_exit 2 souk ledger --settle seller1 many
}

test_an_extra_seat_yields_to_another_buyers_task() {
    start_market 2
    start_peer other
    child=$(unique_sleep)
    id=$(souk submit --quiet --mac 2 -- sh -c "$child")
    wait_until processes_number 2 "$child"
    assert_equal "$(on other run --quiet -- echo through)" through
    assert_json "$(souk status "$id" 1 --json)" \
        '.state == "running" and any(.runs[]; .fate == "returned")'
    souk cancel "$id" >/dev/null
}

test_receipts_are_checked_and_totalled_with_no_peer() {
    start_peer buyer
    start_peer seller --sell --slots 1 --name '=cmd|x'
    souk run --array 1-3 --reward 2 -- true
    wait_until ledgers_agree
    souk ledger --csv >buyer.csv
    on seller ledger --csv >seller.csv
    assert_match "$(sed -n 2p buyer.csv)" ",\"?'=cmd"
    receipt=$(souk ledger --receipts --json | jq -r '.[0].receipt')
    seller=$(id_of seller)

    assert_json "$(on nobody ledger --verify "$receipt" --json)" \
        ".receipt.credits == 2 and .receipt.seller == \"$seller\""
    assert_match "$(on nobody ledger --verify - <<<"$receipt")" genuine
    assert_exit 1 on nobody ledger --verify "${receipt:0:60}$(tr 'A-Za-z' 'B-ZAb-za' <<<"${receipt:60}")"
    assert_match "$err" forged
    assert_json "$(on nobody ledger --merge buyer.csv seller.csv --json)" \
        '.receipts == 3 and (.peers | map(.balance) | sort) == [-6, 6]'
    sed '3s/,2,\([^,]*\)$/,200,\1/' seller.csv >padded.csv
    assert_exit 1 on nobody ledger --merge padded.csv
    assert_match "$err" 'padded.csv:3: .*200 credits'
}

test_the_comparison_of_ledgers_can_fail() {
    start_market 1
    assert_exit 1 ledgers_agree
    assert_match "$out" 'no receipts'
    souk run --array 1-2 -- true
    wait_until ledgers_agree

    # The totals still agree, but the seller holds one receipt twice and lacks the other.
    stop_peer seller1
    sqlite3 "$(home_of seller1)/state.db" 'UPDATE ledger SET receipt = (SELECT min(receipt) FROM ledger)'
    restart_peer seller1
    assert_exit 1 ledgers_agree
    assert_match "$out" 'the receipt is held by'
    kill_peer seller1
}

test_stats_agree_with_the_tasks() {
    start_market 1
    souk run --array 1-6 --reward 3 -- sleep 0.02
    souk fetch last results >/dev/null
    # The same fit and mean, from tasks.csv.
    read -r rate execution < <(tail -n +2 results/tasks.csv | sort -t, -k10,10g | awk -F, '
        { t = $10; st += t; sn += NR; stt += t * t; stn += t * NR; run += $9 }
        END { print (NR * stn - st * sn) / (NR * stt - st * st), run / NR }')
    assert_json "$(souk stats last --json)" \
        "(.r_infinity / $rate - 1 | fabs) < 0.001 and (.execution_s / $execution - 1 | fabs) < 0.001
         and .cost_per_task == 3 and .wasted_share == 0 and .throughput_per_s <= 50"
    assert_exit 1 souk run -- false
    assert_json "$(souk stats --json)" '.jobs == 2 and .succeeded == 6 and .wasted_share > 0'
}

run_tests "$@"
