#!/bin/bash
# Each limit, from the option that sets it to the words that report it.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

# assert_fails_with EXTENDED_REGEX ARGUMENT_OF_SUBMIT...
assert_fails_with() {
    local id
    id=$(souk submit "${@:2}")
    assert_exit 1 souk wait "$id"
    assert_match "$(souk status "$id")" "$1"
}

test_a_jobs_own_limits() {
    start_market 1
    assert_fails_with 'time limit.*0.1 s' --time-limit 100ms -- sleep 600
    assert_fails_with 'memory limit.*32 MiB' --ram 32M -- sh -c '(head -c 64M /dev/zero; sleep 600) | tail'
    assert_fails_with 'disk limit.*1 MiB' --storage 1M -- sh -c 'yes >a'
    head -c 2M /dev/zero >input
    souk run --storage 1M --input input -- cp /etc/passwd a
    assert_exit 127 souk run -- no-such-command
    assert_match "$err" no-such-command
    assert_exit 127 souk run 'echo a | wc'
    assert_match "$err" 'needs sh -c'
    assert_exit 127 souk run "$PWD/input"
    assert_match "$err" 'only a relative path is sent along'
    assert_exit 127 souk run input
    assert_match "$err" 'input here is not executable'
    assert_fails_with 'status 127' -- sh -c 'exit 127'
}

test_the_owners_limits() {
    start_market 1 --run-output 1M --run-processes 8 --run-time 30s
    assert_json "$(on seller1 status --json)" \
        '.selling.limits | .output_bytes == 1048576 and .processes == 8 and .time_s == 30'
    assert_fails_with 'output limit.*1 MiB' -- yes
    assert_fails_with 'output limit' --output a -- sh -c 'head -c 2M /dev/zero >a'
    assert_fails_with 'limit.* 8 processes' -- bash -c 'for _ in {1..9}; do sleep 600 & done; wait'
}

test_the_sellers_time_limit_is_told_from_the_jobs() {
    start_market 1 --run-time 200ms
    assert_fails_with 'time limit: 0.2 s, set by its seller' --time-limit 1h -- sleep 600
    assert_fails_with $'time limit: 0.1 s([^,]|$)' --time-limit 100ms -- sleep 600
}

test_runs_together_stay_within_the_sellers_memory() {
    start_gated_market 1 --slots 2 --ram 100M
    local id
    id=$(souk submit --array 1-2 --require gate -- \
        sh -c "{ head -c 70M /dev/zero; $AWAIT_GATE; } | tail | wc -c")
    wait_until grep -q 'the runs together needed more memory' "$(home_of seller1)/peer.log"
    open_gate seller1
    souk wait "$id"
    assert_equal "$(souk logs "$id" 2>/dev/null | xargs)" "73400320 73400320"
    lines_number 1 'the runs together' "$(home_of seller1)/peer.log"
    assert_fails_with 'memory limit.*100 MiB' -- sh -c '(head -c 150M /dev/zero; sleep 600) | tail'
}

# Runs in a mount namespace of its own. The seller's disk has 96 MiB.
fill_a_sellers_disk_with_its_caches() {
    local up=(souk up --home disk --sell --slots 1 --listen 127.0.0.1:0)
    mount -t tmpfs -o size=96m,mode=700 none disk
    souk join --home disk - <invitation
    "${up[@]}"
    trap 'souk down --home disk' EXIT
    for _ in {1..8}; do
        head -c 9M /dev/urandom >input
        souk run --input input -- true
    done
    souk down --home disk
    "${up[@]}"
    timeout 60 souk run --storage 70M -- fallocate --length 65M file
    souk run --image image.tar -- /bin/souk-sandbox || (($? == 2))
    [[ -n $(ls disk/images) ]]
    souk down --home disk
    "${up[@]}"
    timeout 60 souk run --storage 75M -- sh -c 'until fallocate --length 70M file; do sleep 0.1; done'
    [[ -z $(ls disk/images) ]]
}

test_idle_inputs_and_images_give_way_to_a_run() {
    start_peer buyer
    mkdir -p disk root/bin root/usr
    cp "$(command -v souk-sandbox)" root/bin
    head -c 25M /dev/zero >root/usr/ballast
    tar -czf image.tar -C root .
    souk invite >invitation 2>/dev/null
    unshare --map-root-user --mount bash -ec \
        "$(declare -f fill_a_sellers_disk_with_its_caches); fill_a_sellers_disk_with_its_caches"
    stop_peer buyer
}

# lines_number COUNT REGEX FILE
lines_number() {
    [[ $(grep --count "$2" "$3") == "$1" ]]
}

test_a_seller_out_of_descriptors_says_so() {
    start_market 1
    local id log limit
    log=$(home_of seller1)/peer.log
    limit=$(prlimit --pid "$(pid_of seller1)" --nofile --output SOFT --noheadings --raw)
    souk run -- true
    prlimit --pid "$(pid_of seller1)" --nofile=3:
    head -c 1M /dev/urandom >input
    id=$(souk submit --input input -- true)
    wait_until grep -q 'a run failed.*Too many open files' "$log"
    : >"/dev/tcp/$(tr : / <"$(home_of seller1).address")"
    wait_until lines_number 5 'cannot accept a link: Too many open files' "$log"
    prlimit --pid "$(pid_of seller1)" --nofile="$limit:"
    souk wait "$id"
    lines_number 5 'cannot accept a link' "$log"
}

test_a_compiler_notices_no_default() {
    start_market 1
    echo 'int main(void) { return 42; }' >answer.c
    assert_exit 42 souk run --input answer.c -- sh -c 'cc answer.c && ./a.out'
}

test_java_collects_its_garbage_within_the_memory_limit() {
    [[ -x /usr/bin/javac ]] || skip "no Java compiler under /usr"
    start_market 1
    cat >Churn.java <<'END'
public class Churn {
    public static void main(String[] rounds) {
        byte[][] live = new byte[1200][];
        for (int i = 0; i < Integer.parseInt(rounds[0]); i++) live[i % live.length] = new byte[100000];
        System.out.println(Runtime.getRuntime().maxMemory() >> 20);
    }
}
END
    /usr/bin/javac Churn.java
    assert_exit 0 souk run --ram 384M -- Churn.class 10000
    assert_json "$out" '. > 192 and . < 288'
    assert_equal "$err" ''
    assert_json "$(souk run --ram 384M --input Churn.class -- java -Xmx64m Churn 0)" '. <= 64'
}

run_tests "$@"
