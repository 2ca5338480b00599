#!/bin/bash
# `souk emulate --on market`.
# shellcheck source=tests/system/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/system/sweeps.sh
. "$(dirname "$0")/sweeps.sh"

test_a_sweep_on_the_market_equals_the_local_one() {
    start_market 2
    assert_same_as_local --on market --shards 3 --with=--reward=5
    assert_json "$(souk status last --json)" '.tasks.succeeded == 3 and .paid == 15'
}

test_stopping_a_sweep_cancels_its_job() {
    start_peer buyer
    souk emulate --runs 2 --on market 2>/dev/null &
    wait_until job_has last '.tasks.queued == 2'
    kill $!
    assert_exit 1 wait $!
    wait_until job_has last '.state == "cancelled"'
    assert_equal "$(ls)" ''
}

test_mistakes_are_named() {
    assert_exit 2 souk emulate --on moon
    assert_match "$err" 'slurm or market'
    assert_exit 2 souk emulate --shards 2
    assert_match "$err" 'need --on'
    assert_exit 1 souk emulate --on market
    assert_match "$err" 'souk init'
    assert_exit 1 env PATH=/nowhere "$(command -v souk)" emulate --on slurm
    assert_match "$err" 'sbatch.*PATH'
    assert_equal "$(ls)" ''
}

run_tests "$@"
