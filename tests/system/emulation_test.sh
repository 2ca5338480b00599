#!/bin/bash
# One small workload on real processes and in the emulator. Prints the difference.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# Three rounds of tasks, so that waiting for a slot counts as well as running.
SELLERS=4 TASKS=12 RUN_S=${RUN_S:-1}

emulated() {
    cat >scenario.json <<END
{"hosts": {"count": $SELLERS}, "network": {"latency_ms": 0.05}, "market": {"mac": 1},
 "classes": {"arrivals": {"process": "once", "jobs": 1, "start": 10},
             "tasks": $TASKS, "runtime": $RUN_S}}
END
    souk emulate scenario.json --json |
        jq '.cells[0] | {queue_s, execution_s, permanence_s} | map_values(.mean)'
}

# A busy machine only ever adds time, so the upper bound is loose, and is waited for.
real_is_near() {
    local job real
    job=$(souk submit --mac 1 --array "1-$TASKS" -- sleep "$RUN_S")
    souk wait "$job"
    real=$(souk status "$job" --json | jq '{queue_s, execution_s, permanence_s}')
    jq -cn --argjson real "$real" --argjson emulated "$1" \
        '{$real, $emulated, difference: ($real.permanence_s / $emulated.permanence_s - 1)}' |
        tee comparison.json
    [[ $(jq '.difference > -0.05 and .difference < 0.5' comparison.json) == true ]]
}

test_real_peers_take_the_time_that_emulated_ones_do() {
    start_market "$SELLERS"
    wait_until real_is_near "$(emulated)"
    cat comparison.json
}

run_tests "$@"
