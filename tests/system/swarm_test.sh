#!/bin/bash
# Real sellers that get a job's inputs from each other.
# shellcheck source=tests/system/lib.sh
# shellcheck disable=SC2016 # Single quotes hold the tasks' own scripts.
source "$(dirname "$0")/lib.sh"

MIB=$((1 << 20))

# metric PEER JQ_PATH
metric() {
    on "$1" metrics --json | jq "$2"
}

# total_of_sellers JQ_PATH
total_of_sellers() {
    local peer
    for peer in $(peers_with pid | grep seller); do
        metric "$peer" "$1"
    done | jq -s add
}

# make_data MIB: also sets $sum.
make_data() {
    head -c "$1M" /dev/urandom >data
    sum=$(sha256sum <data | cut -d ' ' -f 1)
}

# submit_gated TASKS [INPUT]: sets $job. Each task checks its input, and keeps its seat until its
# gate opens, so that no seller runs two.
submit_gated() {
    marker=$(unique_sleep)
    job=$(souk submit --array "1-$1" --mac 1 --require gate --input "${2:-data}" -- \
        sh -c "echo '$sum  data' | sha256sum --check || exit; $marker & $AWAIT_GATE" 2>/dev/null)
}

# await_inputs COUNT: until that many of the job's runs have checked their input.
await_inputs() {
    wait_until processes_number "$1" "$marker"
}

finish_job() {
    local gate
    for gate in "$scratch"/gates/*; do
        open_gate "${gate##*/}"
    done
    souk wait "$job" >/dev/null
}

# add_seller NAME [OPTION_OF_UP...]
add_seller() {
    mkdir -p "$scratch/gates/$1"
    start_peer "$1" --sell --slots 1 --share "gate=$scratch/gates/$1" "${@:2}"
}

test_sellers_get_most_of_an_input_from_each_other() {
    start_gated_market 6
    make_data 16
    submit_gated 6
    await_inputs 6
    finish_job
    local taken
    taken=$(total_of_sellers .souk_swarm_bytes_total.taken)
    ((taken > 3 * 16 * MIB)) || fail "the sellers took only $taken bytes from each other"
    (($(total_of_sellers .souk_swarm_bytes_total.given) >= taken))
}

test_a_seller_that_does_not_upload_gives_nothing_until_it_does() {
    start_gated_market 1 --upload-limit 0
    make_data 4
    submit_gated 3
    await_inputs 1
    add_seller seller2 --upload-limit 0
    await_inputs 2
    finish_job
    assert_equal "$(total_of_sellers .souk_swarm_bytes_total.given)" 0
    assert_equal "$(metric buyer .souk_file_bytes_total.sent)" $((8 * MIB))

    rm "$scratch"/gates/*/open
    on seller1 config set upload-limit unlimited
    submit_gated 3
    await_inputs 2
    add_seller seller3
    await_inputs 3
    finish_job
    (($(metric seller1 .souk_swarm_bytes_total.given) > 0))
    assert_equal "$(metric seller2 .souk_swarm_bytes_total.given)" 0
}

test_a_seller_whose_copy_was_damaged_spoils_nothing() {
    start_gated_market 1
    make_data 4
    submit_gated 2
    await_inputs 1
    # By another file, since the run may be reading this one.
    head -c 4M /dev/zero >zeros
    mv zeros "$(home_of seller1)"/files/cache/*"$sum"
    add_seller seller2
    await_inputs 2
    finish_job
    (($(metric seller2 .souk_files_corrupt_total) > 0))
    (($(metric seller2 .souk_file_bytes_wasted_total) > 0))
    assert_equal "$(metric seller2 .souk_swarm_bytes_total.taken)" 0
}

test_a_job_ends_rightly_when_a_third_of_its_sellers_are_killed_in_mid_transfer() {
    start_gated_market 6
    souk config set lease 2s
    make_data 48
    local doomed=("$(pid_of seller1)" "$(pid_of seller2)") end=$((SECONDS + PATIENCE_S))
    submit_gated 6
    # Polling with a pause could miss the whole transfer.
    until compgen -G "$scratch/homes/seller1/files/cache/*$sum" >/dev/null; do
        ((SECONDS < end)) || fail "seller1 got no chunk"
    done
    kill -STOP "${doomed[@]}"
    kill_peer seller1
    kill_peer seller2
    await_inputs 4
    finish_job
    job_has "$job" '.state == "succeeded"' >/dev/null
}

# ask_seller1 PEER: for the first chunk of the job's input.
ask_seller1() {
    local address
    address=$(<"$scratch/homes/seller1.address")
    souk-test-ask "$(home_of "$1")" "$(home_of seller1)" "${address##*:}" \
        "$(souk status "$job" --json | jq -r .id)" "$sum" "$(stat -c %s data)"
}

test_a_member_without_a_seat_gets_no_byte_from_a_seller() {
    start_gated_market 2
    start_peer idler
    make_data 4
    submit_gated 2
    await_inputs 2
    assert_equal "$(ask_seller1 idler)" 'refused 0'
    assert_equal "$(ask_seller1 buyer)" 'answered 65536' # So the request itself is good.
    finish_job
}

# serve_data: moves it to a web server, and sets $url.
serve_data() {
    mkdir www
    mv data www
    souk-test-web www 127.0.0.1 127.0.0.2 >requests &
    wait_until test -s requests
    url="http://127.0.0.1:$(head -n 1 requests)/data#sha256=$sum"
}

test_a_url_with_a_hash_is_downloaded_once() {
    start_gated_market 4 --allow-url 127.0.0.1
    make_data 8
    serve_data
    submit_gated 4 "$url"
    await_inputs 4
    finish_job
    assert_equal "$(total_of_sellers .souk_file_bytes_total.downloaded)" $((8 * MIB))
    assert_equal "$(total_of_sellers .souk_swarm_bytes_total.taken)" $((3 * 8 * MIB))
}

test_an_upload_limit_caps_the_rate() {
    start_gated_market 1 --allow-url 127.0.0.1 --upload-limit 1M
    make_data 3
    serve_data
    submit_gated 3 "$url"
    await_inputs 1
    local began_us=${EPOCHREALTIME/./}
    add_seller seller2 --upload-limit 0
    await_inputs 2
    assert_equal "$(metric seller1 .souk_swarm_bytes_total.given)" $((3 * MIB))
    ((${EPOCHREALTIME/./} - began_us > 2800000)) || fail "3 MiB took under 2.8 s"
}

test_a_slow_holder_does_not_set_the_pace_of_those_who_come_later() {
    start_gated_market 1 --upload-limit 2M
    make_data 16
    head -c 32K /dev/urandom >small # It says nothing of the keeper's rate.
    marker=$(unique_sleep)
    local peer
    job=$(souk submit --array 1-4 --mac 1 --require gate --input data --input small -- \
        sh -c "$marker & $AWAIT_GATE" 2>/dev/null)
    await_inputs 1
    for peer in seller2 seller3 seller4; do
        add_seller "$peer"
    done
    await_inputs 4
    local given
    given=$(metric seller1 .souk_swarm_bytes_total.given)
    ((given < 8 * MIB)) || fail "the others waited for $given bytes from the slow seller"
}

test_nobody_waits_for_a_download_that_has_failed() {
    start_gated_market 1 --slots 2 --allow-url 127.0.0.2
    make_data 1
    serve_data
    marker=$(unique_sleep)
    echo other >www/other
    # The first task keeps a seat on seller1, which may not download the second's input.
    printf '%s\n' "127.0.0.2:$(head -n 1 requests)/other" "${url#http://}" >urls
    job=$(souk submit --each urls --mac 1 --require gate --input 'http://{}' -- \
        sh -c "$marker & $AWAIT_GATE" 2>/dev/null)
    await_inputs 1
    wait_until job_has "$job" '.tasks.failed == 1'
    on seller1 config set slots 1
    add_seller seller2 --allow-url 127.0.0.1
    souk retry "$job" >/dev/null
    PATIENCE_S=30 await_inputs 2
}

run_tests "$@"
