#!/bin/bash
# Sellers that fetch a job's inputs while those are still on their way to its keeper.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

PATH=$PATH:/usr/sbin
if [[ -z ${IN_NAMESPACES:-} ]]; then
    unshare -Urn tc qdisc add dev lo root tbf rate 8mbit burst 32k latency 50ms ||
        skip "user namespaces with traffic control are not available"
    IN_NAMESPACES=1 exec unshare -Urn bash "$0" "$@"
fi
ip link set lo up mtu 1500 || exit 1

TASKS=2

has_received() {
    json_holds '.souk_file_bytes_total.received > 0' on "$1" metrics
}

# Sets $submit, a process. The input would take a minute to reach the keeper, until `speed_up`.
start_slow_hand_over() {
    start_peer keeper
    start_peer laptop
    start_peer seller --sell --slots "$TASKS"
    wait_until json_holds 'any(.name == "keeper")' on laptop peers
    head -c 32M /dev/urandom >data
    tc qdisc replace dev lo root tbf rate 8mbit burst 32k latency 50ms
    SOUK_HOME=$(home_of laptop) interruptible souk submit --keeper keeper --array "1-$TASKS" \
        --input data -- sh -c "echo '$(sha256sum data)' | sha256sum --check" >id &
    submit=$!
    wait_until has_received seller
    assert_json "$(on keeper jobs --all --json)" '. == []'
    assert_equal "$(cat id)" ""
}

speed_up() {
    tc qdisc del dev lo root
}

assert_each_task_was_paid_once() {
    on laptop wait last
    assert_json "$(on laptop status last --json)" ".paid == $TASKS"
}

test_a_seller_has_bytes_before_the_job_is_kept() {
    start_slow_hand_over
    speed_up
    wait "$submit"
    assert_each_task_was_paid_once
    assert_json "$(on seller metrics --json)" '.souk_file_bytes_total.received == 32 * 1048576'
}

test_a_keeper_that_is_killed_meanwhile_costs_no_task() {
    start_slow_hand_over
    kill_peer keeper
    speed_up
    restart_peer keeper
    wait "$submit"
    assert_each_task_was_paid_once
}

test_a_buyer_that_is_killed_meanwhile_frees_the_seller() {
    start_slow_hand_over
    kill_peer laptop
    speed_up
    on keeper run -- true
    restart_peer laptop
    assert_each_task_was_paid_once
}

test_an_interrupted_submission_is_cancelled_at_once() {
    start_slow_hand_over
    kill -INT "$submit"
    wait_until json_holds '.state == "cancelled"' on laptop status last
    speed_up
    wait_until json_holds '.selling.seats == []' on seller status
    nothing_was_paid
}

test_a_job_that_is_taken_back_meanwhile_ends_its_submission() {
    start_slow_hand_over
    on laptop take-back last
    speed_up
    wait_until process_gone "$submit"
    wait "$submit"
    assert_each_task_was_paid_once
}

run_tests "$@"
