#!/bin/bash
# Many jobs, many tasks, and few descriptors.
# shellcheck disable=SC2016 # Single quotes hold the jobs' own scripts.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

test_identical_submissions_are_separate_jobs() {
    start_market 1 --slots 2
    mapfile -t urls < <(printf 'http://souk/api/jobs\n%.0s' {1..499})
    api POST /api/jobs --data '{"command": ["true"]}' "${urls[@]}" | jq -r .id | sort -u >ids
    assert_equal "$(wc -l <ids)" 500
    xargs souk wait <ids
    assert_equal "$(souk jobs --json | jq -r '.[].id' | sort)" "$(cat ids)"
    assert_json "$(souk ledger --json)" '.spent == 500'
}

test_five_thousand_tasks_need_few_descriptors() {
    ulimit -n 512
    start_market 1 --slots 2
    id=$(souk submit --quiet --array 1-5000 -- echo '{}')
    souk wait "$id"
    souk fetch "$id" results >/dev/null
    assert_equal "$(seq -f 'results/%g/stdout' 5000 | xargs cat | cksum)" "$(seq 5000 | cksum)"
    assert_equal "$(grep -c ,succeeded, results/tasks.csv)" 5000
    assert_equal "$(souk ledger --csv | wc -l)" 5001
}

test_a_million_tasks_are_listed_and_cancelled() {
    start_peer buyer
    id=$(souk submit --quiet --array 1-1000000 -- true)
    assert_json "$(souk status "$id" --json)" '.tasks.queued == 1000000'
    assert_json "$(api GET "/api/jobs/$id/tasks?offset=999998")" 'map(.task) == [999999, 1000000]'
    assert_json "$(souk cancel "$id" --json)" '.state == "cancelled" and .tasks.stopped == 1000000'
}

run_tests "$@"
