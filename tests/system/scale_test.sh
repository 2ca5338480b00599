#!/bin/bash
# Many jobs, many tasks, and few descriptors.
# shellcheck disable=SC2016 # Single quotes hold the jobs' own scripts.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# Whether the store holds rows of one job, and none that deleted jobs left behind.
one_job_is_stored() {
    [[ $(sqlite3 -readonly "$SOUK_HOME/state.db" 'SELECT count(*) FROM (SELECT job FROM tasks
        UNION SELECT job FROM runs UNION SELECT job FROM forgotten)') == 1 ]]
}

test_identical_submissions_are_separate_jobs() {
    start_market 1 --slots 2
    mapfile -t urls < <(printf 'http://souk/api/jobs\n%.0s' {1..499})
    api POST /api/jobs --data '{"command": ["true"]}' "${urls[@]}" | jq -r .id | sort -u >ids
    assert_equal "$(wc -l <ids)" 500
    xargs souk wait <ids
    assert_equal "$(souk jobs --json | jq -r '.[].id' | sort)" "$(cat ids)"
    assert_json "$(souk ledger --json)" '.spent == 500'

    # Clearing goes on past its first page, and spares what has not been fetched.
    mapfile -t urls < <(sed '1d; s|.*|http://souk/api/jobs/&/fetched|' ids)
    api POST "/api/jobs/$(tail -n 1 ids)/fetched" "${urls[@]}" >/dev/null
    souk config set history 0
    souk forget "$(tail -n 1 ids)"
    wait_until one_job_is_stored
    assert_equal "$(souk jobs --json | jq -r '.[].id')" "$(head -n 1 ids)"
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
    assert_json "$(souk stats "$id" --json)" '.succeeded == 5000 and .r_infinity > 0'

    souk run -- echo stays
    souk forget "$id"
    wait_until one_job_is_stored
    assert_equal "$(souk logs last)" stays
}

test_a_million_tasks_are_listed_and_cancelled() {
    start_peer buyer
    id=$(souk submit --quiet --array 1-1000000 -- true)
    assert_json "$(souk status "$id" --json)" '.tasks.queued == 1000000'
    assert_json "$(api GET "/api/jobs/$id/tasks?offset=999998")" 'map(.task) == [999999, 1000000]'
    assert_json "$(souk cancel "$id" --json)" '.state == "cancelled" and .tasks.stopped == 1000000'
}

run_tests "$@"
