/* Jobs that are on offer before their keeper has their inputs on disk. */
#include "tests/simulation/story.h"

enum { SELLERS = 2, TASKS = 4 };

/* The inputs take 100 s to reach the keeper. */
static struct id start_hand_over(struct testbed *bed, struct terms terms) {
    bed->nodes[BUYER].bytes_per_s = 1e5;
    terms.task_count = TASKS;
    terms.package_bytes = 1e7;
    return testbed_submit(bed, BUYER, KEEPER, terms);
}

static void count_seat(void *owner, const struct seat_view *seat) {
    (void)seat;
    ++*(unsigned *)owner;
}

static unsigned seats_out(const struct testbed *bed, uint32_t keeper) {
    unsigned seats = 0;
    peer_visit_kept_seats(bed->nodes[keeper].peer, NULL, count_seat, &seats);
    return seats;
}

static bool has_row(const struct testbed *bed, uint32_t node, const struct id *job) {
    return audit_book(bed->audit, &bed->nodes[node], job) != NULL;
}

static struct id seat_sellers_early(struct testbed *bed, struct terms terms) {
    struct id job = start_hand_over(bed, terms);
    assert_within(bed, 5 * SECOND_US, seats_out(bed, KEEPER) >= SELLERS);
    testbed_wait(bed, 10 * SECOND_US);
    assert_false(has_row(bed, KEEPER, &job));
    assert_int_equal(audit_book(bed->audit, &bed->nodes[BUYER], &job)->job.handover,
                     HANDOVER_PENDING);
    return job;
}

static void assert_each_task_is_paid_once(struct testbed *bed, struct id job) {
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    uint64_t earned = 0;
    for (uint32_t i = 0; i < bed->count; i++)
        earned += audit_earned(bed->audit, &bed->nodes[i]);
    assert_int_equal(earned, TASKS);
}

static void test_sellers_are_seated_while_the_inputs_arrive(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    assert_each_task_is_paid_once(bed, seat_sellers_early(bed, (struct terms){0}));
    assert_int_equal(testbed_started(bed), TASKS);
}

static void test_a_job_with_the_network_waits_until_it_is_kept(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->members[FIRST_SELLER].settings.seller.allow_network = true;
    testbed_start(bed);
    struct id job = start_hand_over(bed, (struct terms){.network = true});
    assert_within(bed, 5 * MINUTE_US, seats_out(bed, KEEPER) > 0);
    assert_within(bed, SECOND_US, has_row(bed, KEEPER, &job));
}

static void test_a_buyer_that_vanishes_frees_the_sellers(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    struct id job = seat_sellers_early(bed, (struct terms){.estimate_us = MINUTE_US});
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    assert_comes_to_rest(bed);
    assert_false(has_row(bed, KEEPER, &job));
    node_start(&bed->nodes[BUYER]);
    assert_each_task_is_paid_once(bed, job);
}

static void test_a_slow_buyer_holds_no_slot_for_long(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    struct id slow = seat_sellers_early(bed, (struct terms){0});
    bed->nodes[BUYER].bytes_per_s = 1e4;
    struct id other = testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){0});
    assert_ends(bed, 6 * MINUTE_US, OTHER_BUYER, other, JOB_SUCCEEDED);
    assert_false(has_row(bed, KEEPER, &slow));
    assert_ends(bed, HOUR_US, BUYER, slow, JOB_SUCCEEDED);
}

static void test_a_keeper_that_restarts_is_handed_the_job_again(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    struct id job = seat_sellers_early(bed, (struct terms){0});
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    assert_each_task_is_paid_once(bed, job);
}

static void test_a_late_refusal_pays_nobody(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    struct id job = seat_sellers_early(bed, (struct terms){0});
    bed->nodes[KEEPER].disk_full = true;
    assert_within(bed, 5 * MINUTE_US,
                  testbed_wait_reason(bed, BUYER, &job).cause == WAIT_NO_ROOM_FOR_INPUTS);
    assert_comes_to_rest(bed);
    assert_false(has_row(bed, KEEPER, &job));
    testbed_take_back(bed, BUYER, &job);
    assert_each_task_is_paid_once(bed, job);
}

static void test_taking_the_job_back_ends_its_early_seats(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    struct id job = seat_sellers_early(bed, (struct terms){0});
    testbed_take_back(bed, BUYER, &job);
    assert_within(bed, SECOND_US, seats_out(bed, KEEPER) == 0);
    assert_each_task_is_paid_once(bed, job);
    assert_false(has_row(bed, KEEPER, &job));
}

static void test_a_cancellation_pays_nobody(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    struct id job = seat_sellers_early(bed, (struct terms){0});
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_CANCELLED);
    assert_int_equal(seats_out(bed, KEEPER), 0);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 0);
}

/* Slow commits make the retry cross the keeper's answers, at a different point for each delay. */
static void test_a_retry_undoes_a_cancellation_whenever_it_comes(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    bed->nodes[BUYER].commit_us = 400 * MILLISECOND_US;
    for (int64_t delay_us = 0; delay_us < 2 * SECOND_US; delay_us += 100 * MILLISECOND_US) {
        struct id job = seat_sellers_early(bed, (struct terms){0});
        testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
        testbed_wait(bed, delay_us);
        testbed_command(bed, BUYER, &job, COMMAND_RETRY);
        assert_ends(bed, 20 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
        assert_comes_to_rest(bed);
    }
}

static void test_a_deadline_can_pass_before_the_inputs_are_in(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    int64_t deadline_wall_us = TESTNET_EPOCH_US + bed->events.now_us + MINUTE_US;
    struct id job = seat_sellers_early(bed, (struct terms){.deadline_wall_us = deadline_wall_us});
    assert_ends(bed, 5 * MINUTE_US, BUYER, job, JOB_EXPIRED);
    assert_comes_to_rest(bed);
}

static void submit_here(struct testbed *bed, const struct call *call, bool provisional) {
    peer_submit(node_enter(&bed->nodes[BUYER]),
                &(struct submission){.call = call, .provisional = provisional});
    node_leave(&bed->nodes[BUYER]);
}

/* The sellers run every task while the buyer, which keeps the job, is still syncing its inputs. */
static const struct call *run_provisionally(struct testbed *bed) {
    struct terms terms = {.task_count = TASKS, .award_count = 1, .mac = 1, .reward = 1};
    const struct call *call = call_sign(peer_env(node_enter(&bed->nodes[BUYER])), &terms);
    submit_here(bed, call, true);
    assert_within(bed, MINUTE_US, testbed_started(bed) == TASKS);
    testbed_wait(bed, MINUTE_US);
    assert_false(has_row(bed, BUYER, &call->id));
    return call;
}

static void test_results_wait_for_the_buyers_own_sync(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    const struct call *call = run_provisionally(bed);
    submit_here(bed, call, false);
    assert_ends(bed, SECOND_US / 2, BUYER, call->id, JOB_SUCCEEDED);
    assert_each_task_is_paid_once(bed, call->id);
    assert_int_equal(testbed_started(bed), TASKS);
    call_unref(call);
}

static void test_a_withdrawn_submission_leaves_no_trace(void **state) {
    struct testbed *bed = story_started(state, SELLERS);
    const struct call *call = run_provisionally(bed);
    peer_withdraw(node_enter(&bed->nodes[BUYER]), &call->id);
    node_leave(&bed->nodes[BUYER]);
    assert_comes_to_rest(bed);
    assert_false(has_row(bed, BUYER, &call->id));
    call_unref(call);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_sellers_are_seated_while_the_inputs_arrive),
        STORY(test_a_job_with_the_network_waits_until_it_is_kept),
        STORY(test_a_buyer_that_vanishes_frees_the_sellers),
        STORY(test_a_slow_buyer_holds_no_slot_for_long),
        STORY(test_a_keeper_that_restarts_is_handed_the_job_again),
        STORY(test_a_late_refusal_pays_nobody),
        STORY(test_taking_the_job_back_ends_its_early_seats),
        STORY(test_a_cancellation_pays_nobody),
        STORY(test_a_retry_undoes_a_cancellation_whenever_it_comes),
        STORY(test_a_deadline_can_pass_before_the_inputs_are_in),
        STORY(test_results_wait_for_the_buyers_own_sync),
        STORY(test_a_withdrawn_submission_leaves_no_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
