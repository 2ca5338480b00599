#!/bin/bash
# Quick versions of the figures in docs/validation.md.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

# cells ARGUMENT...
cells() {
    souk-emulate --json --jobs 1 "$@" | jq -c '.cells'
}

# With 560 jobs, the mean of the least of three draws has a standard error of 0.5%.
test_competition_gives_the_least_of_mac_draws_at_once() {
    assert_json "$(cells --peers 60 --rate 4 --mean 150 --sd 20 --mac 3 --latency 10 --duration 150m)" \
        '.[0] | (.execution_s.mean / 133.07 - 1 | fabs) < 0.015 and .queue_s.mean < 0.25'
}

test_every_seller_is_open_at_time_zero() {
    # Sellers that opened during the warm-up would leave a backlog of minutes.
    assert_json "$(cells --peers 10 --rate 30 --mean 18 --sd 0 --duration 3m --warmup 30 \
        --set classes.arrivals.process=periodic --set market.real_joins=false,true)" \
        'all(.queue_s.p99 < 2)'
}

test_a_price_is_a_least_reward_only_if_asked() {
    assert_json "$(cells --peers 4 --rate 0.2 --duration 1h --set drain=10m --set hosts.price=100 \
        --set classes.reward=0 --set market.min_reward=0,price,5)" 'map(.done_share) == [1, 0, 0]'
}

test_hops_grow_with_the_market_and_messages_add_up() {
    assert_json "$(cells --peers 30,2000 --duration 1m --rate 20 --mean 5 --sd 0)" \
        '(map(.lookup_hops) | .[0] < 1.6 and .[1] > 2.4 and .[1] < 3.2) and
         all(.messages == ([to_entries[] | select(.key | endswith("_messages")).value.mean] | add))
         and all(.result_messages.mean >= 2 * .tasks and .file_messages.mean == 0)'
}

test_a_seed_decides_the_result() {
    local small=(--peers 20 --rate 1 --duration 1h --mode "classic,adaptive") first
    first=$(cells "${small[@]}")
    assert_equal "$(cells "${small[@]}")" "$first"
    [[ $(cells "${small[@]}" --seed 2) != "$first" ]] || fail "another seed gave the same result"
}

test_too_much_competition_sinks_only_the_papers_market() {
    assert_json "$(cells --peers 30 --rate 1.5 --mac 6 --duration 2h --mode classic,adaptive)" \
        'map(.stable) == [false, true] and .[1].permanence_s.mean < 300'
}

test_real_cryptography_and_real_joins_change_little() {
    assert_json "$(cells --peers 20 --rate 1 --duration 30m --set market.real_crypto=false,true \
        --set market.real_joins=false,true)" \
        'length == 4 and (map(.permanence_s.mean) | min > 0 and max / min < 1.01)'
}

# Three buyers never run out of work, on a seller 5.5 times as fast as their estimates assume.
test_short_tasks_that_pass_take_no_larger_share() {
    assert_json "$(cells boinc-client --scheduler market --set duration=1000h --set cells=null)" \
        '.[0] | [.["einstein.work_per_s", "seti.work_per_s", "lhc.work_per_s"].mean] | max < 1.1 * min'
}

test_a_quorum_accepts_no_lone_lie() {
    assert_json "$(cells liars --duration 15m --set classes.arrivals.jobs=200)" \
        '.[0].wrong_accepted.mean > 0 and .[1].wrong_accepted.mean == 0 and .[1].tasks_done == 200'
}

test_reputation_wears_collusion_down() {
    assert_json "$(cells collusion --buyers 1 --award quorum:2 --duration 90m --warmup 1h \
        --set hosts.honest.count=40 --set hosts.colluders.count=10)" \
        '.[0] | .tasks_done > 400 and .wrong_accepted_share.mean < 0.05'
}

test_a_second_seat_halves_the_tail_that_slow_sellers_cause() {
    assert_json "$(cells slow-sellers --duration 4h --rate 1.6 \
        --set hosts.usual.count=38 --set hosts.slow.count=2)" \
        '.[1].permanence_s.p99 < .[0].permanence_s.p99 / 2'
}

# against_backfill SCENARIO OPTION...: the market's cell, and backfill's.
against_backfill() {
    cells "$@" --scheduler market,backfill --runs 1
}

test_the_market_keeps_up_with_backfill() {
    local near='.[0].permanence_s.mean < 1.15 * .[1].permanence_s.mean'
    assert_json "$(against_backfill load-desktops --rate 3.2 --duration 3h)" \
        "$near and .[0].wasted_share < 0.15"
    assert_json "$(against_backfill load-short-tasks --rate 1080 --duration 7m)" "$near"
    assert_json "$(against_backfill load-many-kinds)" '.[1].permanence_s.p99 < 210'
    assert_json "$(against_backfill load-wide-tasks --set classes.small.arrivals.rate=6 --duration 3h)" \
        "$near and .[0].\"wide.queue_s\".mean < 60"
}

test_long_tasks_run_once_even_at_mac_1() {
    assert_json "$(cells --peers 4 --mean 10h --sd 0 --mac 1 --duration 1h --warmup 0 \
        --set classes.arrivals.jobs=2)" '.[0] | .tasks_done == 2 and .runs_per_task == 1'
}

test_every_task_finishes_when_half_the_peers_vanish() {
    assert_json "$(cells mass-failure --mac 1 --rate 0.5 \
        --set hosts.staying.count=50 --set hosts.leaving.count=50)" \
        '.[0] | .tasks > 50 and .tasks_done == .tasks and .runs_per_task > 1'
}

test_bad_company_fails_no_task() {
    cat >scenario.json <<'END'
{"duration": "1h", "market": {"mac": 1},
 "hosts": [
   {"name": "honest", "count": 10, "market": {"nat": true}},
   {"name": "restless", "count": 4, "availability": {"up": "5m", "down": "2m"},
    "market": {"absence": "sleep", "policy": "thrifty"}},
   {"name": "failing", "count": 1, "market": {"conduct": "fails"}},
   {"name": "stalling", "count": 1, "market": {"conduct": "stalls"}}],
 "buyers": [{"name": "lab"}, {"name": "keepers"}],
 "classes": {"buyers": "lab", "arrivals": {"rate": 0.5}, "tasks": 10, "runtime": 20,
             "market": {"keeper": "keepers"}}}
END
    assert_json "$(cells scenario.json)" \
        '.[0] | .tasks > 100 and .tasks_done == .tasks and ."failing.income".mean + ."stalling.income".mean == 0'
}

test_a_buyer_that_does_not_pay_is_soon_left_alone() {
    cat >scenario.json <<'END'
{"duration": "1h", "warmup": "30m", "drain": "1m", "hosts": {"count": 5},
 "buyers": [{"name": "fair"}, {"name": "cheat", "market": {"pays": false}}],
 "classes": [{"name": "fair", "buyers": "fair", "arrivals": {"rate": 2}, "runtime": 5},
             {"name": "cheat", "buyers": "cheat", "arrivals": {"rate": 1}, "runtime": 5}]}
END
    assert_json "$(cells scenario.json)" '.[0] | .tasks_done > 40 and .tasks_unfinished > 15'
}

test_checkpoints_save_the_work_that_absences_would_lose() {
    cat >scenario.json <<'END'
{"duration": "2h", "market": {"mac": 1, "checkpoint_size": "1M"},
 "hosts": {"count": 10, "availability": {"up": {"distribution": "exponential", "mean": "30m"}, "down": "10m"}},
 "classes": {"arrivals": {"every": "5m"}, "runtime": "20m"},
 "sweep": {"market.absence": ["off", "stop"], "market.checkpoint_every": [0, "1m"]}}
END
    # A host is up for 30 checkpoints on average, and loses half of one interval when it goes off.
    assert_json "$(cells scenario.json)" \
        'all(.tasks_done == .tasks) and (map(.wasted_share) | .[0] > 0.15 and .[1] > 0.005 and .[1] < 0.04 and .[2] > 0.15 and .[3] < 0.001)
         and .[0].checkpoint_bytes.mean == 0 and .[1].checkpoint_bytes.mean > 18 * 1048576 * .[1].tasks
         and (.[1:] | all(.wasted_share - .interrupted_share.mean | fabs < 0.001))'
}

test_bad_market_keys_are_named() {
    assert_exit 2 souk-emulate --set market.checkpoint_every=0.1
    assert_match "$err" 'market.checkpoint_every.*a second'
    assert_exit 2 souk-emulate --award quorum:3 --mac 2
    assert_match "$err" 'market.mac.*needs 3 sellers'
    assert_exit 2 souk-emulate --policy greedy
    assert_match "$err" 'market.policy.*fair'
    assert_exit 2 souk-emulate --set market.keeper=nobody
    assert_match "$err" 'market.keeper.*nobody'
}

run_tests "$@"
