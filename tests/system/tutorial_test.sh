#!/bin/bash
# The tutorial's sweep, run from its own text, gives the table that it shows.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# blocks LANGUAGE: the code of that language, from the third section up to the last.
blocks() {
    awk -v opening="\`\`\`$1" '
        /^## / { wanted = /^## [34]/ }
        /^```/ { printing = !inside && $0 == opening; inside = !inside; next }
        wanted && printing' "$SOUK_SOURCE/docs/tutorial.md"
}

test_the_sweep_gives_the_table_shown() {
    start_market 1
    assert_match "$(blocks '')" '432\.19'
    assert_equal "$(bash -e <(blocks sh))" "$(blocks '')"
}

run_tests "$@"
