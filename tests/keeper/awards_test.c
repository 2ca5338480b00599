/* Who is paid, and when a job ends. */
#include "tests/simulation/story.h"

static struct testbed *market_of_unequal_sellers(void **state, uint32_t sellers) {
    struct testbed *bed = story_started(state, sellers);
    for (uint32_t i = 0; i < sellers; i++)
        bed->members[FIRST_SELLER + i].script.slowdown = 10 * (i + 1);
    return bed;
}

static uint64_t earned(const struct testbed *bed, uint32_t seller) {
    return audit_earned(bed->audit, &bed->nodes[FIRST_SELLER + seller]);
}

static void test_first_n_pays_the_n_fastest(void **state) {
    struct testbed *bed = market_of_unequal_sellers(state, 3);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.mac = 3, .award_count = 2});
    assert_ends(bed, 25 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_true(earned(bed, 0) == 1 && earned(bed, 1) == 1 && earned(bed, 2) == 0);
}

static void test_all_pays_everyone_up_to_mac(void **state) {
    struct testbed *bed = market_of_unequal_sellers(state, 5);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.mac = 3, .award = AWARD_ALL});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 3);
    assert_int_equal(testbed_started(bed), 3);
}

static void test_all_ends_in_a_market_smaller_than_mac(void **state) {
    struct testbed *bed = market_of_unequal_sellers(state, 2);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.mac = 3, .award = AWARD_ALL});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 2);
}

static void test_a_quorum_pays_only_those_who_agree(void **state) {
    struct testbed *bed = market_of_unequal_sellers(state, 3);
    bed->members[FIRST_SELLER].script.lie = 100;
    struct id job =
        testbed_submit(bed, BUYER, BUYER,
                       (struct terms){.task_count = 4, .award = AWARD_QUORUM, .award_count = 2});
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_true(earned(bed, 0) == 0 && earned(bed, 1) == 4 && earned(bed, 2) == 4);
    assert_true(testbed_runs_with_fate(bed, BUYER, &job, FATE_WRONG) > 0);
}

static void test_a_disagreement_waits_for_a_busy_seller_to_settle_it(void **state) {
    struct testbed *bed = story_started(state, 3);
    testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){.estimate_us = 5 * MINUTE_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 1);
    bed->members[FIRST_SELLER + (testbed_busy_seller(bed) == FIRST_SELLER)].script.lie = 100;
    struct id job =
        testbed_submit(bed, BUYER, BUYER, (struct terms){.award = AWARD_QUORUM, .award_count = 2});
    assert_ends(bed, 6 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_one_seller_with_many_slots_makes_no_quorum(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    testbed_set_slots(bed, FIRST_SELLER, 4);
    testbed_start(bed);
    struct id job =
        testbed_submit(bed, BUYER, BUYER, (struct terms){.award = AWARD_QUORUM, .award_count = 2});
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_OPEN);
    assert_int_equal(testbed_started(bed), 1);
}

static void assert_disagreement_ends(void **state, uint32_t sellers) {
    struct testbed *bed = story_started(state, sellers);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.lie = i;
    struct id job =
        testbed_submit(bed, BUYER, BUYER, (struct terms){.award = AWARD_QUORUM, .award_count = 2});
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_FAILED);
    const struct book *book = audit_book(bed->audit, &bed->nodes[BUYER], &job);
    assert_int_equal(g_array_index(book->tasks, struct audited_task, 0).state, TASK_DISAGREED);
    assert_int_equal(book->paid, 0);
    assert_in_range(testbed_started(bed), 3, 12);
    assert_comes_to_rest(bed);
}

static void test_results_that_never_agree_fail_the_task_at_a_cap(void **state) {
    assert_disagreement_ends(state, 30);
}

static void test_or_once_every_seller_has_tried(void **state) {
    assert_disagreement_ends(state, 3);
}

static void test_an_expired_job_keeps_its_results_and_pays_no_more(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->nodes[FIRST_SELLER].skew_us = 5 * HOUR_US;
    struct terms terms = {
        .task_count = 10,
        .estimate_us = 10 * SECOND_US,
        .deadline_wall_us = TESTNET_EPOCH_US + bed->events.now_us + 35 * SECOND_US,
    };
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    assert_ends(bed, 36 * SECOND_US, BUYER, job, JOB_EXPIRED);
    assert_within(bed, SECOND_US, testbed_running(bed) == 0);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_progress(bed, BUYER, &job).succeeded, 3);
    assert_int_equal(earned(bed, 0), 3);
}

static void test_cancelling_stops_every_run(void **state) {
    struct testbed *bed = story_started(state, 3);
    struct id job = testbed_submit(
        bed, BUYER, BUYER, (struct terms){.task_count = JOB_TASKS_MAX, .estimate_us = HOUR_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 3);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    assert_within(bed, 100 * MILLISECOND_US, testbed_running(bed) == 0);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_CANCELLED);
    assert_int_equal(testbed_started(bed), 3);
}

static void test_a_run_past_its_time_limit_is_not_paid(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = testbed_submit(
        bed, BUYER, BUYER, (struct terms){.estimate_us = HOUR_US, .time_limit_us = SECOND_US});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_FAILED);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_first_n_pays_the_n_fastest),
        STORY(test_all_pays_everyone_up_to_mac),
        STORY(test_all_ends_in_a_market_smaller_than_mac),
        STORY(test_a_quorum_pays_only_those_who_agree),
        STORY(test_a_disagreement_waits_for_a_busy_seller_to_settle_it),
        STORY(test_one_seller_with_many_slots_makes_no_quorum),
        STORY(test_results_that_never_agree_fail_the_task_at_a_cap),
        STORY(test_or_once_every_seller_has_tried),
        STORY(test_an_expired_job_keeps_its_results_and_pays_no_more),
        STORY(test_cancelling_stops_every_run),
        STORY(test_a_run_past_its_time_limit_is_not_paid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
