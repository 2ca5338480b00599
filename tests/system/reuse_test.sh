#!/bin/bash
# --reuse. Tasks print or write a random word, which tells a reused result from a new one.
# shellcheck disable=SC2016 # Commands are for the job's shell.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

DRAW='cat /proc/sys/kernel/random/uuid'

# would_reuse OPTION...: prints the number of tasks.
would_reuse() {
    souk submit --dry-run --json --reuse "$@" | jq .reused
}

stored_files() {
    find "$SOUK_HOME/files" -type f | sort
}

test_an_array_runs_only_what_has_changed() {
    local first second stored blob n
    local job=(--array 1-3 --input 'in{}' --output out -- sh -c "$DRAW; seq 90000 | cat in{} - >out")
    start_market 1
    for n in 1 2 3; do seq "$n" 9000 >"in$n"; done
    first=$(souk submit "${job[@]}")
    souk wait "$first"
    souk fetch "$first" first

    seq 7 >in1 # The others are now packed differently.
    touch in2
    stored=$(stored_files)
    assert_json "$(souk submit --dry-run --json --reuse "${job[@]}")" \
        '.reused == 2 and .greatest_cost == 1'
    assert_equal "$(stored_files)" "$stored"
    assert_json "$(souk submit --json --reuse "${job[@]}")" '.reused == 2 and .greatest_cost == 1'
    souk wait last
    souk fetch last second
    diff -r first/2 second/2
    diff -r first/3 second/3
    assert_equal "$(cat second/1/files/out)" "$(seq 7 && seq 90000)"
    job_has last '.paid == 1'
    blob=$(sha256sum <second/2/files/out | cut -c1-64)
    assert_equal "$(find "$(home_of seller1)/files/cache" -name "*$blob*")" ''

    # It chains, and needs neither the first job nor a seller.
    second=$(souk status last --json | jq -r .id)
    souk forget "$first"
    stop_peer seller1
    souk submit --reuse "${job[@]}"
    souk wait last
    souk forget "$second"
    souk fetch last third
    diff -r --exclude tasks.csv second third
    job_has last '.paid == 0'

    rm "$SOUK_HOME"/files/kept/*"$blob"
    assert_equal "$(would_reuse "${job[@]}")" 2
    stop_peer buyer
    assert_exit 1 souk submit --dry-run --reuse -- true
    assert_match "$err" 'only a running peer'
    restart_peer buyer
    restart_peer seller1
}

test_a_result_must_be_good_enough() {
    local word first job=(-- sh -c "$DRAW")
    start_market 2
    word=$(souk run --allow-seller seller1 "${job[@]}")
    first=$(souk status last --json | jq -r .id)
    assert_equal "$(souk run --reuse "${job[@]}")" "$word"
    assert_equal "$(would_reuse --ban-seller seller2 "${job[@]}")" 1
    assert_equal "$(would_reuse --ban-seller seller1 "${job[@]}")" 0
    assert_equal "$(would_reuse --allow-seller seller2 "${job[@]}")" 0
    assert_equal "$(would_reuse --award quorum:2 "${job[@]}")" 0
    # The job that is left does not say whose result it took.
    souk forget "$first"
    assert_equal "$(would_reuse "${job[@]}")" 1
    assert_equal "$(would_reuse --ban-seller seller1 "${job[@]}")" 0

    [[ $(souk run "${job[@]}") != "$word" ]] || fail "reuse was not asked for"
    assert_equal "$(souk run --reuse "${job[@]}")" "$(souk logs "$(souk jobs --json | jq -r '.[1].id')")"
    assert_exit 1 souk run -- false
    assert_equal "$(would_reuse -- false)" 0
}

test_inputs_from_other_jobs_count_by_their_bytes() {
    local word make=(--output made -- sh -c "$DRAW >made") read=(-- sh -c "cat made; $DRAW")
    start_market 1
    souk run "${make[@]}"
    word=$(souk run --from last "${read[@]}")
    souk run --reuse "${make[@]}"
    assert_equal "$(souk run --reuse --from last "${read[@]}")" "$word"
    souk run "${make[@]}"
    assert_equal "$(would_reuse --from last "${read[@]}")" 0
    assert_equal "$(would_reuse "${read[@]}")" 0

    assert_equal "$(would_reuse --after last "${make[@]}")" 1
    souk submit --require absent -- true
    assert_equal "$(would_reuse --after last "${make[@]}")" 0
}

test_a_workflow_at_another_keeper_runs_one_sample_and_the_merge() {
    start_peer keeper
    start_peer laptop
    start_peer seller --sell
    wait_until json_holds 'any(.name == "keeper")' on laptop peers
    SOUK_HOME=$(home_of laptop)
    for sample in a b c; do echo $sample >$sample.in; done
    printf '%s\n' sample a b c >samples.csv
    jq -n --arg draw "$DRAW" '{keeper: "keeper", env: {SOUK_TASK: ""}, steps: {
        grow: {each: "samples.csv", input: "{}.in", temporary: "{}.tmp",
               command: ["sh", "-c", "(cat $0.in; seq 90000; \($draw)) >$0.tmp", "{}"]},
        count: {each: "samples.csv", input: "{}.tmp", output: ["{}.txt", "{}.big"],
                command: ["sh", "-c", "sed -n 1p\\;\\$p $0.tmp | xargs >$0.txt; cp $0.tmp $0.big", "{}"]},
        merge: {input: ["*.txt", "*.big"], output: "all", command: "cat *.txt >all"}}}' >flow.json
    souk run flow.json
    cp all before

    echo B >b.in
    assert_json "$(souk submit --dry-run --json --reuse flow.json)" \
        '[.steps[] | .reused, .cost] == [2, 1, 2, 1, 0, 1] and .cost == 3'
    # Only the buyer still has the results.
    stop_peer keeper
    rm -rf "$(home_of keeper)"/files/{kept,log}/*
    restart_peer keeper
    souk run --reuse flow.json
    job_has last '.paid == 3'
    assert_equal "$(sed 2d all)" "$(sed 2d before)"
    assert_match "$(sed -n 2p all)" '^B '

    echo b >b.in
    souk run --reuse flow.json
    job_has last '.paid == 0'
    cmp all before

    echo 0 >0.in
    printf '%s\n' sample 0 a b c >samples.csv
    souk run --reuse flow.json
    job_has last '.paid == 3'
    assert_equal "$(sed 1d all)" "$(cat before)"
}

test_temporaries_are_made_again_only_for_a_task_that_runs() {
    start_market 1
    echo 1 >n
    jq -n '{steps: {grow: {command: "seq 90000 >t", temporary: "t"},
                    cut: {command: "head -$(cat n) t >o", input: ["n", "t"], output: "o"}}}' >flow.json
    souk run flow.json
    assert_json "$(souk submit --json --reuse flow.json)" '.reused == 2 and .greatest_cost == 0'
    echo 2 >n
    assert_match "$(souk submit --dry-run --reuse flow.json)" 'reused +0 \(1 more would be'
    stop_peer seller1
    start_peer seller2 --sell
    assert_equal "$(would_reuse flow.json)" 0
    souk run --reuse flow.json
    assert_equal "$(cat o)" "$(seq 2)"
    job_has last '.paid == 2'
    restart_peer seller1
}

test_a_failed_workflow_gives_what_has_succeeded() {
    start_market 1
    jq -n '{steps: {grow: {array: "1-3", command: ["sh", "-c", "seq $0 90000 >t$0", "{}"], temporary: "t{}"},
                    sum: {command: "cat t* | cksum >sum", input: "t*", output: "sum"},
                    show: {command: "false", input: "sum"}}}' >flow.json
    assert_exit 1 souk run flow.json
    sed -i 's/"false"/"cat sum"/' flow.json
    assert_match "$(souk run --reuse flow.json)" "$( (for n in 1 2 3; do seq $n 90000; done) | cksum)"
    job_has last '.paid == 1'
}

run_tests "$@"
