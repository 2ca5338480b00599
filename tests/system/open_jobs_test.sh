#!/bin/bash
# Open jobs, whose tasks are added through the local API.
# shellcheck disable=SC2016 # Single quotes hold the jobs' own scripts, and jq's.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/system/standbys.sh
source "$(dirname "$0")/standbys.sh"

# open_job JSON: sets $id. The job's other fields are in JSON.
open_job() {
    id=$(jq --arg folder "$PWD" '. + {open: true, $folder}' <<<"$1" | api POST /api/jobs --data @- | jq -er .id)
}

add() {
    api POST "/api/jobs/$id/tasks" --data "$1"
}

# add_numbers FIRST LAST: each task's standard input is its number.
add_numbers() {
    add "$(jq -nc "{first: $1, tasks: [range($1; $2 + 1) | {stdin: tostring}]}")"
}

# read_results COUNT: follows the stream from $cursor until ./results has that many tasks.
cursor=0
read_results() {
    local page
    touch results
    until (($(jq -s 'unique_by(.task) | length' results) >= $1)); do
        page=$(api GET "/api/jobs/$id/results?after=$cursor&wait_ms=60000")
        assert_json "$page" '.results != []'
        jq -c '.results[]' <<<"$page" >>results
        cursor=$(jq .next <<<"$page")
    done
}

# assert_results JQ_CONDITION: on the list of results, in order of task.
assert_results() {
    assert_json "$(jq -s 'unique_by(.task)' results)" "$1"
}

# assert_refused STATUS EXTENDED_REGEX BODY
assert_refused() {
    assert_equal "$(api POST "/api/jobs/$id/tasks" --data "$3" --output body --write-out '%{http_code}')" "$1"
    assert_match "$(jq -r .error body)" "$2"
}

test_tasks_are_added_streamed_and_fetched() {
    local file
    start_market 1
    open_job '{"command": ["sh", "-c", "echo $SOUK_TASK >&2; cat; cat in/* 2>/dev/null; true"]}'
    assert_json "$(souk status "$id" --json)" '.open and .tasks.total == 0 and (.waiting | test("more tasks"))'
    assert_match "$(souk status "$id")" 'more tasks'
    head -c 300000 /dev/urandom >data
    : >empty
    file=$(add '{"hold": true, "tasks": [{"stdin": "text"}, {"stdin": {"base64": "AP8="}}, {},
        {"files": {"in/a": "'"$PWD"'/data", "in/b": "'"$PWD"'/empty"}}]}' | jq -c ".files[\"$PWD/data\"]")
    mv data sent
    jq -n --argjson file "$file" '{tasks: [{files: {"in/c": $file}}, {stdin: ("x" * 20000)}]}' >request
    assert_json "$(add @request)" '.first == 5'
    read_results 6
    assert_results 'map(.stdout)[:3] == ["text", {base64: "AP8="}, null] and .[5].stdout == "x" * 20000
        and all(.state == "succeeded" and .stderr == "\(.task)\n") and .[4].stdout_bytes == 300000'
    assert_json "$(souk status "$id" --json)" '.open and .finished == false and .greatest_cost == 6'
    wait_until json_holds '.selling.seats == []' api_of seller1 /api/self

    add '{"close": true}'
    souk wait "$id"
    assert_json "$(api GET "/api/jobs/$id/results?after=$cursor")" '.results == [] and .finished and .state == "succeeded"'
    assert_json "$(api GET "/api/jobs/$id/results?limit=4")" '(.results | length) == 4 and .finished == false'
    souk fetch "$id" fetched
    cmp sent fetched/4/stdout
    cmp sent fetched/5/stdout
    assert_equal "$(souk logs "$id" 1 2>/dev/null)" text
    assert_refused 409 'is closed' '{"tasks": [{}]}'
}

test_run_prints_tasks_as_they_are_added_and_none_is_reused() {
    local client
    start_market 1
    echo '{"command": ["wc", "-w"], "open": true}' >job.json
    souk run job.json >printed &
    client=$!
    wait_until json_holds 'length == 1' souk jobs
    id=$(souk jobs --json | jq -r '.[0].id')
    assert_match "$(souk shell "$id" </dev/null 2>&1 || true)" 'no task has been added'
    add '{"tasks": [{"stdin": "a b c"}, {"stdin": "a b"}]}'
    wait_until grep -q 2 printed
    add '{"tasks": [{"stdin": "a"}], "close": true}'
    wait "$client"
    assert_equal "$(xargs <printed)" '3 2 1'
    assert_equal "$(souk run --reuse -- wc -w </dev/null)" 0
}

api_of() {
    SOUK_HOME=$(home_of "$1") api GET "$2"
}

test_bad_requests_add_nothing() {
    start_peer buyer
    assert_match "$(api POST /api/jobs --data '{"command": ["cat"], "open": true, "array": "1-2"}')" 'open: .*array'
    id=$(souk submit -- true)
    assert_refused 409 'not submitted with "open"' '{"tasks": [{}]}'
    open_job '{"command": ["cat"]}'
    add_numbers 1 2
    assert_refused 400 'item 2: stdn: there is no such key' '{"tasks": [{}, {"stdn": ""}]}'
    assert_refused 400 'stdin: give a text' '{"tasks": [{"stdin": 5}]}'
    assert_refused 400 'not a path inside' '{"tasks": [{"files": {"../a": "/etc/passwd"}}]}'
    assert_refused 400 'absolute path' '{"tasks": [{"files": {"a": "a"}}]}'
    assert_refused 409 'cannot read' '{"tasks": [{}, {"files": {"a": "'"$PWD"'/absent"}}]}'
    assert_refused 400 'does not hold the file' "$(jq -nc '{tasks: [{files: {a: {sha256: ("0" * 64), bytes: 1, executable: false}}}]}')"
    assert_refused 400 'release: give a list of files' '{"release": ["/a"]}'
    assert_refused 400 'no task 4' '{"tasks": [{}], "cancel": [4]}'
    assert_refused 409 'next task is 3' '{"first": 4, "tasks": [{}]}'
    assert_refused 409 'other tasks' '{"first": 2, "tasks": [{"stdin": "other"}]}'
    job_has "$id" '.tasks.total == 2'
    assert_json "$(add_numbers 2 3)" '.first == 2'
    job_has "$id" '.tasks.total == 3'
    souk cancel "$id"
    assert_refused 409 'has ended' '{"tasks": [{}]}'

    open_job '{"command": ["cat"]}'
    add '{"close": true}'
    souk wait "$id"
    souk fetch "$id" nothing
    assert_match "$(souk jobs)" succeeded
}

test_single_tasks_are_cancelled() {
    local sleep
    sleep=$(unique_sleep)
    start_market 1
    open_job '{"command": ["sh"]}'
    add '{"tasks": [{"stdin": "exec '"$sleep"'"}, {"stdin": "echo never"}, {"stdin": "echo last"}]}'
    wait_until processes_number 1 "$sleep"
    add '{"cancel": [2, 1], "close": true}'
    read_results 3
    assert_results 'map(.state) == ["cancelled", "cancelled", "succeeded"]'
    wait_until processes_number 0 "$sleep"
    wait_until job_has "$id" '.state == "cancelled" and .paid == 1 and .tasks.stopped == 2'

    rm results
    cursor=0
    open_job '{"command": ["sh"]}'
    add '{"tasks": [{"stdin": "exit 3"}], "close": true}'
    read_results 1
    assert_results '.[0] | .state == "failed" and .exit_status == 3 and .failure == "exited with status 3"'
    wait_until job_has "$id" '.state == "failed"'
    assert_equal "$(souk shell "$id" 1 -- cat /dev/fd/3 </dev/null 2>/dev/null)" 'exit 3'
}

test_a_long_list_is_cancelled_before_the_job_closes() {
    start_peer buyer
    open_job '{"command": ["true"]}'
    jq -nc '{tasks: [range(9000) | {}], cancel: [range(1; 9001)], close: true}' >request
    assert_json "$(add @request)" '.first == 1'
    wait_until job_has "$id" '.state == "cancelled" and .tasks.stopped == 9000'
}

test_acknowledged_tasks_survive_the_loss_of_each_peer() {
    start_keepers 2s standby
    SOUK_HOME=$(home_of laptop)
    head -c 100000 /dev/urandom >data
    cat >worker.sh <<'END'
while read -r size _ <&3; do
    printf '0 %s\n' "$size" >&4
    dd bs=1 count="$size" status=none <&3 >&4
done
END
    open_job '{"command": ["sh", "worker.sh"], "input": ["worker.sh"], "worker": true}'
    add_numbers 1 20
    add '{"tasks": [{"stdin": "21", "files": {"data": "'"$PWD"'/data"}}]}'
    wait_until job_has "$id" '.may_sleep and .standby.state == "ready"'
    kill_peer founder
    add_numbers 22 40
    job_has "$id" '.may_sleep == false or .keeper_changed'
    kill_peer laptop
    on standby config set sell yes
    restart_peer laptop
    read_results 40
    job_has "$id" '.keeper_changed'
    souk take-back "$id"
    add_numbers 41 50
    kill_peer laptop
    restart_peer laptop
    read_results 50
    assert_results 'map(.stdout) == [range(1; 51) | tostring]'
    add '{"close": true}'
    souk wait "$id"
}

# add_large FIRST LAST: each task has a file of 300 kB, and prints it.
add_large() {
    local task
    for task in $(seq "$1" "$2"); do
        head -c 300000 /dev/urandom >"large$task"
        add '{"tasks": [{"stdin": "echo; cat data", "files": {"data": "'"$PWD/large$task"'"}}]}'
    done
}

# is_stored PEER FILE
is_stored() {
    find "$(home_of "$1")" -path '*/kept/*' -name "*$(sha256sum <"$2" | cut -c-64)*" | grep .
}

# Has the buyer clear its files as if an hour had passed, and tells whether this one is gone.
is_cleared() {
    find "$SOUK_HOME" -path '*/kept/*' -type f -exec touch -ca -d '1 hour ago' {} +
    souk config set history "$((RANDOM + 100))h" >/dev/null
    sleep 0.2 # Only to poll less often.
    ! is_stored laptop "$1"
}

start_small_keeper() {
    start_peer keeper --keep-quota 2M
    start_peer laptop --keeper keeper
    SOUK_HOME=$(home_of laptop)
    wait_until json_holds 'any(.name == "keeper")' souk peers
}

test_inputs_are_released_once_their_tasks_have_succeeded() {
    local held
    start_small_keeper
    stop_peer keeper
    cp -a "$(home_of keeper)" early
    restart_peer keeper
    open_job '{"command": ["sh"]}'
    echo held >held
    echo failed >failed
    held=$(add '{"hold": true, "tasks": [{"files": {"data": "'"$PWD"'/held"}}]}' | jq -c '.files[]')
    add '{"tasks": [{"stdin": "cat data; false", "files": {"data": "'"$PWD"'/failed"}}]}'
    echo cancelled >cancelled
    add '{"tasks": [{"files": {"data": "'"$PWD"'/cancelled"}}], "cancel": [3]}'
    # The inputs take more than the quota, and leave less room than one of their results takes.
    add_large 4 10
    wait_until job_has "$id" '.waiting // "" | test("no room")'
    start_peer seller --sell --slots 1
    read_results 10
    assert_results '.[3:] | all(.stdout_bytes == 300001)'

    wait_until is_cleared large10
    wait_until is_cleared cancelled
    is_stored laptop failed
    assert_exit 125 souk shell "$id" 4 </dev/null
    assert_match "$err" 'deleted once it has succeeded'
    for _ in sent repeated; do
        assert_json "$(add '{"first": 11, "release": ['"$held"'],
            "tasks": [{"stdin": "cat data", "files": {"data": '"$held"'}}]}')" '.first == 11'
    done
    read_results 11
    assert_results '.[10].stdout == "held\n"'
    assert_refused 400 'does not hold' '{"tasks": [{"files": {"data": '"$held"'}}]}'
    wait_until is_cleared held

    # A keeper that has lost the job gets the chain again, without what has been released.
    stop_peer keeper
    rm -r "$(home_of keeper)"
    mv early "$(home_of keeper)"
    restart_peer keeper
    add '{"tasks": [{"stdin": "echo last"}], "close": true}'
    read_results 12
    assert_results '.[11].stdout == "last\n"'
    wait_until job_has "$id" '.state == "failed" and .tasks.succeeded == 10'
}

test_inline_input_counts_against_the_keepers_quota() {
    start_small_keeper
    jq -nc '{tasks: [range(60) | {stdin: ("x" * 16000)}]}' >request
    open_job '{"command": ["wc", "-c"]}'
    add @request
    wait_until job_has "$id" '.may_sleep'
    stop_peer keeper
    restart_peer keeper
    open_job '{"command": ["wc", "-c"]}'
    add @request
    wait_until job_has "$id" '.waiting // "" | test("no room")'
    add @request
    add @request
    start_peer seller --sell --slots 1
    read_results 180
    assert_results 'all(.stdout == "16000\n")'
}

run_tests "$@"
