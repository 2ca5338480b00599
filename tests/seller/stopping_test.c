/* What becomes of a run when its seller needs the machine back. */
#include "tests/simulation/long_task.h"

static void set_owner(struct testbed *bed, uint32_t seller, bool active) {
    testbed_set_presence(bed, seller, (struct presence){.owner_active = active});
}

static void test_a_pause_loses_nothing(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.outstays_grace = true;
    uint32_t seller = long_task_submit(bed, (struct terms){.grace_us = MINUTE_US});
    testbed_wait(bed, 27 * MINUTE_US);
    testbed_set_presence(bed, seller, (struct presence){.paused = true});
    testbed_wait(bed, 59 * SECOND_US);
    assert_int_equal(task.count, 1);
    assert_int_not_equal(long_task_await_start(bed, 1), seller);
    assert_goes_on_from(task, 1, 27 * MINUTE_US);
    assert_int_equal(testbed_runs_with_fate(bed, KEEPER, &task.job, FATE_RETURNED), 1);
}

static void test_a_run_that_may_not_freeze_is_stopped_and_loses_nothing(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].settings.seller.allow_network = true;
    uint32_t seller = long_task_submit(bed, (struct terms){.network = true});
    testbed_wait(bed, 27 * MINUTE_US);
    set_owner(bed, seller, true);
    long_task_await_start(bed, 1);
    assert_int_equal(bed->members[seller].running, 0);
    assert_goes_on_from(task, 1, 27 * MINUTE_US);
}

static void test_a_loser_gets_no_grace(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    bed->members[FIRST_SELLER].script.slowdown = 2;
    bed->members[FIRST_SELLER].script.outstays_grace = true;
    long_task_submit(bed, (struct terms){.mac = 2, .estimate_us = MINUTE_US, .grace_us = HOUR_US});
    assert_ends(bed, 62 * SECOND_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_int_equal(task.count, 2);
    assert_within(bed, SECOND_US, testbed_running(bed) == 0);
}

static void test_a_frozen_run_opens_its_seat_and_is_stopped_once_it_has_lost(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    uint32_t seller = long_task_submit(bed, (struct terms){.estimate_us = HOUR_US});
    testbed_wait(bed, 25 * MINUTE_US);
    set_owner(bed, seller, true);
    assert_within(bed, SECOND_US, task.count == 2);
    assert_goes_on_from(task, 1, 2 * INTERVAL_US);
    testbed_wait(bed, 39 * MINUTE_US);
    assert_int_equal(bed->members[seller].running, 1);
    assert_ends(bed, 2 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_within(bed, SECOND_US, testbed_running(bed) == 0);
    assert_comes_to_rest(bed);
}

static void test_a_thawed_run_that_was_overtaken_ends_at_its_next_checkpoint(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    uint32_t seller = long_task_submit(bed, (struct terms){0});
    testbed_wait(bed, 25 * MINUTE_US);
    set_owner(bed, seller, true);
    testbed_wait(bed, HOUR_US);
    set_owner(bed, seller, false);
    testbed_wait(bed, 4 * MINUTE_US);
    assert_int_equal(testbed_running(bed), 2);
    testbed_wait(bed, 2 * MINUTE_US);
    assert_int_equal(bed->members[seller].running, 0);
    assert_int_equal(testbed_running(bed), 1);
}

static void test_frozen_time_counts_against_no_limit(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 1, &task);
    long_task_submit(bed, (struct terms){.estimate_us = HOUR_US, .time_limit_us = 61 * MINUTE_US});
    testbed_wait(bed, 25 * MINUTE_US);
    set_owner(bed, FIRST_SELLER, true);
    testbed_wait(bed, 5 * HOUR_US);
    assert_int_equal(testbed_wait_reason(bed, BUYER, &task.job).cause, WAIT_SUSPENDED);
    set_owner(bed, FIRST_SELLER, false);
    testbed_wait(bed, 34 * MINUTE_US);
    assert_int_equal(testbed_runs_with_fate(bed, KEEPER, &task.job, FATE_RUNNING), 1);
    assert_ends(bed, 62 * SECOND_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_int_equal(task.count, 1);
}

/* A seller with a bad reputation would be overdue within minutes, and get a competitor. */
static void test_a_seller_is_not_marked_for_a_frozen_run(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    uint32_t seller = FIRST_SELLER, other = FIRST_SELLER + 1;
    bed->members[seller].script.slowdown = 3600;
    set_owner(bed, other, true);
    long_task_submit(bed, (struct terms){.estimate_us = SECOND_US});
    for (uint32_t runs = 1; runs <= 4; runs++) {
        set_owner(bed, seller, true);
        testbed_wait(bed, SECOND_US);
        node_sleep(&bed->nodes[seller]);
        testbed_wait(bed, MINUTE_US);
        assert_int_not_equal(testbed_wait_reason(bed, BUYER, &task.job).cause, WAIT_SUSPENDED);
        node_start(&bed->nodes[seller]);
        testbed_wait(bed, 20 * SECOND_US);
        set_owner(bed, seller, false);
        testbed_wait(bed, SECOND_US);
    }
    set_owner(bed, other, false);
    assert_ends(bed, HOUR_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_int_equal(task.count, 1);
}

static void test_a_frozen_run_outlasts_its_keepers_restart(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 1, &task);
    long_task_submit(bed, (struct terms){.estimate_us = HOUR_US});
    testbed_wait(bed, 25 * MINUTE_US);
    set_owner(bed, FIRST_SELLER, true);
    testbed_wait(bed, MINUTE_US);
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    assert_within(bed, MINUTE_US,
                  testbed_wait_reason(bed, BUYER, &task.job).cause == WAIT_SUSPENDED);
    testbed_wait(bed, MINUTE_US);
    set_owner(bed, FIRST_SELLER, false);
    assert_ends(bed, 36 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_int_equal(task.count, 1);
}

static void test_a_seat_that_freezes_without_end_makes_few_changes(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 1, &task);
    long_task_submit(bed, (struct terms){.estimate_us = 5 * MINUTE_US});
    for (int turn = 1; turn <= 8000; turn++) {
        set_owner(bed, FIRST_SELLER, turn % 2);
        testbed_wait(bed, 25 * MILLISECOND_US);
    }
    assert_ends(bed, 5 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_in_range(testbed_progress(bed, KEEPER, &task.job).sequence, 2000, 7100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_pause_loses_nothing),
        STORY(test_a_run_that_may_not_freeze_is_stopped_and_loses_nothing),
        STORY(test_a_loser_gets_no_grace),
        STORY(test_a_frozen_run_opens_its_seat_and_is_stopped_once_it_has_lost),
        STORY(test_a_thawed_run_that_was_overtaken_ends_at_its_next_checkpoint),
        STORY(test_frozen_time_counts_against_no_limit),
        STORY(test_a_seller_is_not_marked_for_a_frozen_run),
        STORY(test_a_frozen_run_outlasts_its_keepers_restart),
        STORY(test_a_seat_that_freezes_without_end_makes_few_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
