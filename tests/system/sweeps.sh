# shellcheck shell=bash
# What the tests of `souk emulate --on` share.

# Reads a trace, sweeps two keys and writes every kind of file.
SWEEP=(--scheduler 'market,central' --mac '1,2' --runs 2 --peers 6 --workload 'my traces/{a}.csv'
    --per-job)

write_trace() {
    mkdir 'my traces'
    { echo submit,runtime && seq -f '%g,45.5' 0 20 1200; } >'my traces/{a}.csv'
}

# assert_same_as_local OPTION...
assert_same_as_local() {
    write_trace
    souk emulate "${SWEEP[@]}" --out here >/dev/null
    assert_exit 0 souk emulate "${SWEEP[@]}" --out away --json "$@"
    # shellcheck disable=SC2154 # From assert_exit.
    assert_json "$out" '.cells | length == 4 and all(.jobs_done > 0)'
    diff -r here away
}
