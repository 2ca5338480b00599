/* How a keeper grants seats, and what it does when their sellers fail it. */
#include "tests/simulation/story.h"

static void test_mac_sellers_compete_one_is_paid_and_the_rest_stop(void **state) {
    struct testbed *bed = story_started(state, 5);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.slowdown = i;
    struct id job = testbed_submit(bed, BUYER, BUYER,
                                   (struct terms){.mac = 3, .reward = 7, .estimate_us = MINUTE_US});
    assert_within(bed, 2 * SECOND_US, testbed_running(bed) == 3);
    uint32_t fastest = testbed_busy_seller(bed);

    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_within(bed, 100 * MILLISECOND_US, testbed_running(bed) == 0);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_started(bed), 3);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_LOST), 2);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 7);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[fastest]), 7);
}

static void test_every_slot_starts_a_different_task_at_once(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 4);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        testbed_set_slots(bed, i, 2);
    testbed_start(bed);
    struct id job = testbed_submit(
        bed, BUYER, BUYER, (struct terms){.task_count = 8, .mac = 2, .estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, testbed_progress(bed, BUYER, &job).running == 8);
    assert_ends(bed, MINUTE_US + SECOND_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_peer_alone_runs_its_own_job(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 0);
    testbed_set_slots(bed, KEEPER, 1);
    node_start(&bed->nodes[KEEPER]);
    struct id job = testbed_submit(bed, KEEPER, KEEPER, (struct terms){.task_count = 3, .mac = 2});
    assert_ends(bed, 4 * SECOND_US, KEEPER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
}

static void test_a_job_waits_for_the_first_seller_to_come(void **state) {
    struct testbed *bed = story_started(state, 1);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    testbed_wait(bed, DAY_US);
    node_start(&bed->nodes[FIRST_SELLER]);
    assert_ends(bed, 10 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_killed_sellers_task_runs_elsewhere_within_5_s(void **state) {
    struct testbed *bed = story_started(state, 3);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = HOUR_US});
    testbed_wait(bed, 10 * MINUTE_US);
    node_stop(&bed->nodes[testbed_busy_seller(bed)], NODE_CRASHED);
    assert_within(bed, 5 * SECOND_US, testbed_running(bed) == 1);
    assert_ends(bed, 2 * HOUR_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_silent_sellers_task_runs_elsewhere_within_a_lease(void **state) {
    struct testbed *bed = story_started(state, 12);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = HOUR_US});
    for (int phase = 0; phase < 11; phase++) {
        testbed_wait(bed, MINUTE_US + phase * SECOND_US);
        node_stop(&bed->nodes[testbed_busy_seller(bed)], NODE_OFF);
        assert_within(bed, bed->members[BUYER].settings.keeper.lease_us, testbed_running(bed) == 1);
        testbed_wait(bed, 20 * MINUTE_US);
    }
    assert_ends(bed, 2 * HOUR_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_late_result_counts_while_the_task_is_open(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 1);
    bed->nodes[FIRST_SELLER].island = 1;
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_LAPSED), 1);
    bed->nodes[FIRST_SELLER].island = 0;
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 1);
}

static void test_time_that_the_keeper_was_down_lapses_no_seat(void **state) {
    struct testbed *bed = story_started(state, 3);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = 3 * HOUR_US});
    testbed_wait(bed, MINUTE_US);
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    testbed_wait(bed, HOUR_US);
    node_start(&bed->nodes[BUYER]);
    for (int i = 0; i < 10; i++) { /* The seller is between two dials at some of these wakings. */
        testbed_wait(bed, MINUTE_US);
        node_sleep(&bed->nodes[BUYER]);
        testbed_wait(bed, 10 * MINUTE_US);
        node_start(&bed->nodes[BUYER]);
    }
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 1);
}

static void test_a_task_that_always_fails_ends_after_a_few_runs(void **state) {
    struct testbed *bed = story_started(state, 8);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.code = 3;
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.mac = 2, .retries = 2});
    assert_ends(bed, 30 * SECOND_US, BUYER, job, JOB_FAILED);
    assert_comes_to_rest(bed);
    assert_in_range(testbed_started(bed), 3, 5);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 0);

    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.code = 0;
    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_job_with_network_is_not_run_again_unasked(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 3);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++) {
        bed->members[i].settings.seller.allow_network = true;
        bed->members[i].script.code = 1;
    }
    testbed_start(bed);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.network = true});
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_FAILED);
    assert_int_equal(testbed_started(bed), 1);
}

static void assert_survives_bad_seller(void **state, struct machine_script script, uint32_t mac) {
    struct testbed *bed = story_started(state, 3);
    bed->members[FIRST_SELLER].script = script;
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.task_count = 40, .mac = mac});
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_true(bed->members[FIRST_SELLER].started > 0);
    assert_comes_to_rest(bed);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), 0);
}

static void test_a_seller_that_fails_everything_fails_no_task(void **state) {
    assert_survives_bad_seller(state, (struct machine_script){.slowdown = 0.001, .code = 1}, 1);
}

static void test_a_sellers_own_fault_is_not_the_tasks(void **state) {
    assert_survives_bad_seller(state, (struct machine_script){.outcome = OUTCOME_SELLER_FAULT}, 1);
}

static void test_a_seller_without_the_command_fails_no_task(void **state) {
    assert_survives_bad_seller(state, (struct machine_script){.outcome = OUTCOME_NOT_FOUND}, 1);
}

static void test_a_seller_that_never_finishes_stalls_no_job(void **state) {
    assert_survives_bad_seller(state, (struct machine_script){.slowdown = INFINITY}, 2);
}

static void test_nor_does_it_where_it_has_the_only_seat(void **state) {
    assert_survives_bad_seller(state, (struct machine_script){.slowdown = INFINITY}, 1);
}

static void test_the_papers_market_lets_losers_finish_and_grants_mac_seats_in_all(void **state) {
    struct testbed *bed = story_market(state, MODE_CLASSIC, 6);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.slowdown = i;
    testbed_start(bed);
    struct id job =
        testbed_submit(bed, BUYER, BUYER, (struct terms){.mac = 3, .estimate_us = 5 * MINUTE_US});
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, SECOND_US);
    assert_int_equal(testbed_running(bed), 2);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_started(bed), 3);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        assert_int_equal(bed->members[i].finished, bed->members[i].started);
}

static void lengthen_single_tasks(struct testbed *bed, struct node *node,
                                  const struct run_request *request, struct run_plan *plan) {
    (void)bed, (void)node;
    if (request->call->terms.task_count == 1)
        plan->length_us = MINUTE_US;
}

/* With one task a turn, the array would end after eleven of the long jobs. */
static void test_long_jobs_do_not_pass_a_short_array_at_each_of_its_tasks(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->adjust_run = lengthen_single_tasks;
    struct id first = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_ends(bed, 2 * MINUTE_US, BUYER, first, JOB_SUCCEEDED);
    struct id array = testbed_submit(bed, BUYER, BUYER, (struct terms){.task_count = 12});
    for (int i = 0; i < 11; i++) {
        testbed_submit(bed, BUYER, BUYER, (struct terms){0});
        testbed_wait(bed, 30 * SECOND_US);
    }
    assert_int_equal(testbed_progress(bed, BUYER, &array).state, JOB_SUCCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_mac_sellers_compete_one_is_paid_and_the_rest_stop),
        STORY(test_every_slot_starts_a_different_task_at_once),
        STORY(test_a_peer_alone_runs_its_own_job),
        STORY(test_a_job_waits_for_the_first_seller_to_come),
        STORY(test_a_killed_sellers_task_runs_elsewhere_within_5_s),
        STORY(test_a_silent_sellers_task_runs_elsewhere_within_a_lease),
        STORY(test_a_late_result_counts_while_the_task_is_open),
        STORY(test_time_that_the_keeper_was_down_lapses_no_seat),
        STORY(test_a_task_that_always_fails_ends_after_a_few_runs),
        STORY(test_a_job_with_network_is_not_run_again_unasked),
        STORY(test_a_seller_that_fails_everything_fails_no_task),
        STORY(test_long_jobs_do_not_pass_a_short_array_at_each_of_its_tasks),
        STORY(test_a_sellers_own_fault_is_not_the_tasks),
        STORY(test_a_seller_without_the_command_fails_no_task),
        STORY(test_a_seller_that_never_finishes_stalls_no_job),
        STORY(test_nor_does_it_where_it_has_the_only_seat),
        STORY(test_the_papers_market_lets_losers_finish_and_grants_mac_seats_in_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
