#!/bin/bash
# The local API, as a script would use it.
# shellcheck disable=SC2016 # Single quotes hold the jobs' own scripts.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# status_of METHOD PATH [CURL_ARGUMENT...]: leaves the body in ./body.
status_of() {
    api "$@" --output body --write-out '%{http_code}'
}

test_a_job_is_submitted_awaited_and_downloaded() {
    start_market 1
    assert_match "$(stat -c %a "$SOUK_HOME" "$SOUK_HOME/api.sock" | xargs)" '^700 [67]00$'
    id=$(api POST /api/jobs --data '{"name": "<img src=x>", "output": ["a b"],
        "command": ["sh", "-c", "mkdir \"a b\"; echo file >\"a b/c\"; echo stream"]}' | jq -r .id)
    assert_json "$(api GET "/api/jobs/$id?wait_ms=60000")" \
        '.state == "succeeded" and .name == "<img src=x>"'
    assert_json "$(api GET "/api/jobs/$id/tasks/1")" \
        '.runs[0].fate == "won" and any(.files[]; .path == "a b/c" and .bytes == 5)'
    assert_json "$(api GET "/api/jobs/$id/tasks/1?files=1&output=1")" \
        '(.files | length) == 1 and .stdout == "stream\n" and .stderr == null'
    assert_equal "$(api GET "/api/jobs/$id/tasks/1/stdout?offset=2")" ream
    assert_equal "$(api GET "/api/jobs/$id/tasks/1/stdout?offset=99")" ""
    assert_equal "$(api GET "/api/jobs/$id/tasks/1/files/a%20b/c" --dump-header headers)" file
    assert_match "$(cat headers)" 'Content-Disposition: attachment'
    assert_equal "$(status_of GET "/api/jobs/$id/tasks/1/files/..%2Fstdout")" 404
    assert_json "$(api GET /api/form)" '.groups | length > 0'
}

test_bad_requests_are_refused_with_a_reason() {
    start_peer buyer
    id=$(souk submit --quiet -- true)
    while read -r status method path data; do
        assert_equal "$path $(status_of "$method" "$path" ${data:+--data "$data"})" "$path $status"
        assert_json "$(cat body)" '.error | length > 10'
    done <<END
404 GET /api/nothing
405 DELETE /api/ledger
400 POST /api/jobs {
400 POST /api/jobs []
400 POST /api/jobs {}
400 POST /api/jobs {"command": ["true"], "mac": 1, "mac": 2}
400 GET /api/jobs?limit=-1
400 GET /api/jobs?limit
400 GET /api/jobs/%00
404 GET /api/jobs/%ff
404 GET /api/jobs/$id/tasks/2
404 GET /api/jobs/$id/tasks/1/stdout
404 GET /api/jobs/$id/runs/x/stdout
400 POST /api/jobs/$id/fetch {"folder": "relative"}
409 POST /api/jobs/$id/retry
400 POST /api/settlements {"peer": "buyer", "credits": -1}
400 PUT /api/config/slots {}
400 GET /api/calls?id=12
END
}

test_a_large_body_is_read_or_refused_like_a_small_one() {
    start_peer buyer
    jq -n '{command: ["echo", "{}"], values: [range(50000) | "value \(.)"]}' >job.json
    assert_json "$(api POST /api/preview --data @job.json)" '.tasks == 50000'
    assert_json "$(api POST /api/jobs --data @job.json)" '.tasks == 50000'
    assert_json "$(souk show --json)" '.job | has("values") | not'
    souk fetch last results
    assert_match "$(tail -n 1 results/tasks.csv)" '^50000,value 49999,queued,'
    assert_equal "$(jq '.mac = 0' job.json | status_of POST /api/jobs --data @-)" 400
    assert_equal "$(head -c -9 job.json | status_of POST /api/jobs --data @-)" 400
}

test_json_that_would_fill_memory_is_refused_unread() {
    start_peer buyer
    local item count before
    peak_kib() { awk '/^VmHWM/ { print $2 }' "/proc/$(pid_of buyer)/status"; }
    before=$(peak_kib)
    while read -r item count; do
        { echo '{"values": [' && head -n "$count" <(yes "$item,") | tr -d '\n' && echo '0]}'; } >job.json
        assert_match "$(api POST /api/jobs -H Expect: --data-binary @job.json)" 'holds more than 1100000'
        assert_exit 1 souk submit job.json
        assert_match "$err" 'job.json holds more than'
    done <<<$'{} 5000000\n0 8500000'
    (($(peak_kib) - before < 200 * 1024)) || fail "the peer grew from $before to $(peak_kib) KiB"

    # Brackets and commas in a string are no values.
    { echo -n '{"command": ["echo", "{}"], "name": "\"", "values": [' &&
        seq -f '"[[,,,,,,,,%.0f",' 999999 && echo '"x"]}'; } >job.json
    assert_json "$(api POST /api/jobs -H Expect: --data-binary @job.json)" '.tasks == 1000000'
}

test_waiting_clients_may_hang_up_and_the_peer_may_stop() {
    start_peer buyer
    id=$(souk submit --quiet -- true)
    assert_exit 28 api GET "/api/jobs/$id?wait_ms=60000" --max-time 0.05
    assert_json "$(api GET "/api/jobs/$id?wait_ms=1")" '.state == "queued"'
    souk cancel "$id" >/dev/null

    id=$(souk submit --quiet -- true)
    souk wait "$id" 2>complaint &
    stop_peer buyer
    assert_exit 1 wait $!
    assert_match "$(cat complaint)" 'souk up'
}

test_every_route_is_documented() {
    routes=$(sed -n 's/.*EVHTTP_REQ_\([A-Z]*\), "\([^"]*\)".*/\1 \2/p' "$SOUK_SOURCE/src/api/routes.c")
    assert_match "$routes" 'POST /api/jobs'
    while read -r route; do
        pattern=${route//WORD/[A-Z]+}
        grep -qE "\`${pattern//REST/[A-Z]+}[\`?]" "$SOUK_SOURCE/docs/api.md" || fail "$route"
    done <<<"$routes"
}

run_tests "$@"
