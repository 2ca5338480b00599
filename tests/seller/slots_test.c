/* How a seller uses its slots and delivers its results. */
#include "tests/simulation/story.h"

static int64_t time_to_run(struct testbed *bed, struct terms terms) {
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    struct job_progress progress = testbed_progress(bed, BUYER, &job);
    assert_comes_to_rest(bed);
    return progress.ended_wall_us - progress.submitted_wall_us;
}

static void test_extra_seats_cost_no_throughput(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 4);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        testbed_set_slots(bed, i, 2);
    testbed_start(bed);
    int64_t alone_us = time_to_run(bed, (struct terms){.task_count = 1000, .mac = 1});
    int64_t competing_us = time_to_run(bed, (struct terms){.task_count = 1000, .mac = 3});
    print_message("MAC 1: %.2f s, MAC 3: %.2f s\n", seconds_of(alone_us), seconds_of(competing_us));
    assert_true(competing_us <= 1.03 * alone_us);
    assert_true(alone_us <= 1.05 * 125 * SECOND_US);
}

static void test_short_tasks_do_not_each_wait_a_round_trip(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->latency_us = 50 * MILLISECOND_US;
    testbed_start(bed);
    struct terms terms = {.task_count = 2000, .estimate_us = 5 * MILLISECOND_US};
    assert_true(time_to_run(bed, terms) < 12 * SECOND_US);
}

static void prolong_one_task(struct testbed *bed, struct node *node,
                             const struct run_request *request, struct run_plan *plan) {
    (void)bed, (void)node;
    if (request->task == 100)
        plan->length_us = MINUTE_US;
}

static void test_a_run_that_waits_behind_a_long_one_is_given_back(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    testbed_set_slots(bed, FIRST_SELLER, 2);
    bed->adjust_run = prolong_one_task;
    testbed_start(bed);
    struct terms terms = {.task_count = 300, .mac = 1, .estimate_us = 5 * MILLISECOND_US};
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    assert_within(bed, 5 * SECOND_US, testbed_progress(bed, BUYER, &job).succeeded == 299);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 300);
    assert_int_equal(peer_counters(bed->nodes[FIRST_SELLER].peer)->runs_started, 301);
}

static void test_a_brief_fault_does_not_spoil_the_seats_taken_ahead(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct terms terms = {.task_count = 1000, .estimate_us = 5 * MILLISECOND_US};
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    assert_within(bed, 5 * SECOND_US, testbed_started(bed) >= 8);
    struct machine_script sound = bed->members[FIRST_SELLER].script;
    bed->members[FIRST_SELLER].script.outcome = OUTCOME_SELLER_FAULT;
    testbed_wait(bed, 200 * MILLISECOND_US);
    bed->members[FIRST_SELLER].script = sound;
    assert_ends(bed, 10 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    assert_in_range(testbed_started(bed), 1001, 1003);
}

static void test_an_extra_seat_yields_to_a_task_with_no_runner(void **state) {
    struct testbed *bed = story_started(state, 3);
    struct id first =
        testbed_submit(bed, BUYER, BUYER, (struct terms){.mac = 3, .estimate_us = HOUR_US});
    testbed_wait(bed, 10 * MINUTE_US);
    assert_int_equal(testbed_running(bed), 3);
    struct id second = testbed_submit(bed, OTHER_BUYER, OTHER_BUYER,
                                      (struct terms){.task_count = 5, .estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, testbed_progress(bed, OTHER_BUYER, &second).running == 2);
    /* Its oldest run is never given up. */
    assert_ends(bed, 51 * MINUTE_US, BUYER, first, JOB_SUCCEEDED);
    assert_int_equal(testbed_progress(bed, OTHER_BUYER, &second).state, JOB_SUCCEEDED);
}

static void test_a_result_outlives_its_sellers_crash_and_its_keepers_absence(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = MINUTE_US});
    testbed_wait(bed, 10 * SECOND_US);
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    testbed_wait(bed, HOUR_US);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_CRASHED);
    node_start(&bed->nodes[FIRST_SELLER]);
    testbed_wait(bed, HOUR_US);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_started(bed), 1);
}

static void test_a_seller_that_dies_as_its_result_leaves_is_still_paid(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_within(bed, MINUTE_US, bed->members[FIRST_SELLER].finished == 1);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_CRASHED);
    assert_ends(bed, SECOND_US, BUYER, job, JOB_SUCCEEDED);
    node_start(&bed->nodes[FIRST_SELLER]);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_started(bed), 1);
}

static void test_a_restarted_seller_frees_its_seat_at_once(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = MINUTE_US});
    testbed_wait(bed, 10 * SECOND_US);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    node_start(&bed->nodes[FIRST_SELLER]);
    assert_ends(bed, MINUTE_US + 5 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_seller_behind_nat_is_woken(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->nodes[FIRST_SELLER].behind_nat = true;
    testbed_start(bed);
    for (int round = 1; round <= 10; round++) {
        testbed_wait(bed, round * 97 * SECOND_US);
        assert_true(time_to_run(bed, (struct terms){0}) < 1500 * MILLISECOND_US);
    }
}

static void test_a_run_reserves_its_processors_and_memory(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    testbed_set_slots(bed, FIRST_SELLER, 8);
    bed->members[FIRST_SELLER].settings.seller.capacity.ram_bytes = 3000;
    testbed_start(bed);
    struct terms wide = {.task_count = 4, .resources.cpus = 3, .estimate_us = MINUTE_US};
    assert_int_equal(time_to_run(bed, wide) / MINUTE_US, 2);
    struct terms large = {.task_count = 9, .resources.ram_bytes = 1000, .estimate_us = MINUTE_US};
    assert_int_equal(time_to_run(bed, large) / MINUTE_US, 3);
}

static void test_a_paused_seller_hands_its_seats_back_at_no_cost(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = MINUTE_US});
    for (int round = 0; round < 10; round++) {
        assert_within(bed, 5 * SECOND_US, testbed_running(bed) == 1);
        testbed_set_presence(bed, FIRST_SELLER, (struct presence){.paused = true});
        assert_within(bed, SECOND_US, testbed_running(bed) == 0);
        testbed_wait(bed, 5 * MINUTE_US);
        assert_int_equal(testbed_started(bed), round + 1);
        testbed_set_presence(bed, FIRST_SELLER, (struct presence){0});
    }
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_draining_seller_finishes_its_run_and_takes_no_other(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, BUYER,
                                   (struct terms){.task_count = 3, .estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 1);
    testbed_set_presence(bed, FIRST_SELLER, (struct presence){.draining = true});
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).succeeded, 1);
    assert_int_equal(testbed_started(bed), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_extra_seats_cost_no_throughput),
        STORY(test_short_tasks_do_not_each_wait_a_round_trip),
        STORY(test_a_run_that_waits_behind_a_long_one_is_given_back),
        STORY(test_a_brief_fault_does_not_spoil_the_seats_taken_ahead),
        STORY(test_an_extra_seat_yields_to_a_task_with_no_runner),
        STORY(test_a_result_outlives_its_sellers_crash_and_its_keepers_absence),
        STORY(test_a_seller_that_dies_as_its_result_leaves_is_still_paid),
        STORY(test_a_restarted_seller_frees_its_seat_at_once),
        STORY(test_a_seller_behind_nat_is_woken),
        STORY(test_a_run_reserves_its_processors_and_memory),
        STORY(test_a_paused_seller_hands_its_seats_back_at_no_cost),
        STORY(test_a_draining_seller_finishes_its_run_and_takes_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
