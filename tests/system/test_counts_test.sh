#!/bin/bash
# The totals that scripts/test prints.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

# logged NAME RESULT [LINE...]: one line of meson's log.
logged() {
    jq -cn '$ARGS.positional | {name: .[0], result: .[1], stdout: (.[2:] | join("\n"))}' --args "$@"
}

test_every_kind_of_skip_is_named_and_counted() {
    local count=$SOUK_SOURCE/scripts/count-tests
    {
        logged plain OK
        logged crashed TIMEOUT 'ok      test_a (1s)'
        logged failed FAIL 'FAILED  test_a' 'FAILED  test_b'
    } >log
    SOUK_NO_SKIPS=1 assert_exit 0 "$count" log
    assert_equal "$out" '2 passed, 3 failed, 0 skipped'

    {
        logged whole SKIP
        logged unit OK '[       OK ] test_a' '[  SKIPPED ] test_b' '[  SKIPPED ] test_b'
        logged shell OK 'ok      test_a (0s)' 'skipped test_c'
    } >log
    SOUK_NO_SKIPS='' assert_exit 0 "$count" log
    assert_equal "$out" "$(printf '%s\n' 'skipped: '{whole,'unit: test_b','shell: test_c'} \
        '2 passed, 0 failed, 3 skipped')"
    SOUK_NO_SKIPS=1 assert_exit 1 "$count" log
}

run_tests "$@"
