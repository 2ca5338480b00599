/* Which checkpoints a keeper holds, and which one a new run goes on from. */
#include "tests/simulation/long_task.h"

static void test_a_crash_loses_at_most_one_interval(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 3, &task);
    uint32_t seller = long_task_submit(bed, (struct terms){.estimate_us = 2 * HOUR_US});
    for (uint32_t crashes = 1; crashes <= 2; crashes++) {
        testbed_wait(bed, 3 * INTERVAL_US + 9 * MINUTE_US);
        node_stop(&bed->nodes[seller], crashes == 1 ? NODE_CRASHED : NODE_OFF);
        seller = long_task_await_start(bed, crashes);
        assert_goes_on_from(task, crashes, 3 * INTERVAL_US * crashes);
    }
    assert_ends(bed, 61 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_int_equal(long_task_rows(bed, KEEPER).with_files, 0);
    assert_int_equal(long_task_rows(bed, BUYER).with_files, 0);
}

static void test_a_checkpoint_counts_only_once_it_is_whole(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    bed->nodes[KEEPER].bytes_per_s = 1e6;
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.checkpoint_bytes = 60000000;
    uint32_t seller = long_task_submit(bed, (struct terms){0});
    testbed_wait(bed, 2 * INTERVAL_US + 30 * SECOND_US);
    node_stop(&bed->nodes[seller], NODE_CRASHED);
    testbed_wait(bed, 55 * SECOND_US);
    assert_int_equal(task.count, 1);
    long_task_await_start(bed, 1);
    assert_goes_on_from(task, 1, INTERVAL_US);
}

static void test_a_retry_after_a_time_limit_goes_on(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    long_task_submit(
        bed, (struct terms){.estimate_us = HOUR_US, .time_limit_us = 25 * MINUTE_US, .retries = 1});
    assert_ends(bed, 51 * MINUTE_US, BUYER, task.job, JOB_FAILED);
    testbed_command(bed, BUYER, &task.job, COMMAND_RETRY);
    assert_ends(bed, 11 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_goes_on_from(task, 1, 25 * MINUTE_US);
    assert_goes_on_from(task, 2, 50 * MINUTE_US);
}

static void test_a_retry_after_a_cancellation_goes_on(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 1, &task);
    bed->members[FIRST_SELLER].script.outstays_grace = true;
    long_task_submit(bed, (struct terms){.grace_us = MINUTE_US});
    testbed_wait(bed, 25 * MINUTE_US);
    testbed_command(bed, BUYER, &task.job, COMMAND_CANCEL);
    assert_ends(bed, 2 * MINUTE_US, BUYER, task.job, JOB_CANCELLED);
    testbed_command(bed, BUYER, &task.job, COMMAND_RETRY);
    long_task_await_start(bed, 1);
    assert_goes_on_from(task, 1, 25 * MINUTE_US);
}

static void test_a_bad_checkpoint_gives_way_to_the_one_before(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 3, &task);
    uint32_t seller = long_task_submit(bed, (struct terms){.estimate_us = HOUR_US});
    testbed_wait(bed, 25 * MINUTE_US);
    bed->members[seller].script.spoils_checkpoints = true;
    testbed_wait(bed, INTERVAL_US);
    node_stop(&bed->nodes[seller], NODE_OFF);
    assert_ends(bed, 45 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_int_equal(task.count, 4);
    assert_goes_on_from(task, 2, 3 * INTERVAL_US);
    assert_goes_on_from(task, 3, 2 * INTERVAL_US);
}

static void test_a_task_falls_back_at_most_three_times(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 5, &task);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.spoils_checkpoints = true;
    long_task_submit(bed, (struct terms){0});
    for (uint32_t moves = 0; moves < 2; moves++) {
        testbed_wait(bed, 25 * MINUTE_US);
        node_stop(&bed->nodes[task.starts[task.count - 1].node], NODE_OFF);
    }
    assert_ends(bed, 25 * MINUTE_US, BUYER, task.job, JOB_FAILED);
    assert_int_equal(long_task_rows(bed, BUYER).rejected, 3);
}

static void test_one_sellers_bad_checkpoint_and_failure_do_not_fail_a_task(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    uint32_t broken = FIRST_SELLER, sound = FIRST_SELLER + 1;
    bed->members[broken].script.spoils_checkpoints = true;
    bed->members[broken].script.code = FAILING_CODE;
    testbed_set_presence(bed, sound, (struct presence){.paused = true});
    long_task_submit(bed, (struct terms){.estimate_us = HOUR_US});
    testbed_set_presence(bed, sound, (struct presence){0});
    assert_ends(bed, 5 * HOUR_US, BUYER, task.job, JOB_SUCCEEDED);
}

static void test_a_seller_that_fails_everything_costs_no_checkpoint(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 3, &task);
    uint32_t broken = FIRST_SELLER;
    testbed_set_presence(bed, broken, (struct presence){.paused = true});
    uint32_t seller = long_task_submit(bed, (struct terms){0});
    testbed_submit(bed, KEEPER, KEEPER, (struct terms){.estimate_us = 30 * MINUTE_US});
    testbed_wait(bed, 25 * MINUTE_US);
    bed->members[broken].script = (struct machine_script){.slowdown = 1e-6, .code = FAILING_CODE};
    testbed_set_presence(bed, broken, (struct presence){0});
    node_stop(&bed->nodes[seller], NODE_CRASHED);
    assert_int_equal(long_task_await_start(bed, 2), broken);
    assert_int_not_equal(long_task_await_start(bed, 3), broken);
    assert_goes_on_from(task, 3, 2 * INTERVAL_US);
}

static void test_a_quorums_runs_go_on_only_from_their_own_checkpoints(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 3, &task);
    long_task_submit(
        bed, (struct terms){.estimate_us = HOUR_US, .award = AWARD_QUORUM, .award_count = 2});
    testbed_wait(bed, 25 * MINUTE_US);
    node_stop(&bed->nodes[task.starts[0].node], NODE_OFF);
    long_task_await_start(bed, 2);
    assert_goes_on_from(task, 2, 0);
    node_stop(&bed->nodes[task.starts[1].node], NODE_CRASHED);
    node_start(&bed->nodes[task.starts[1].node]);
    assert_int_equal(long_task_await_start(bed, 3), task.starts[1].node);
    assert_goes_on_from(task, 3, 2 * INTERVAL_US);
    assert_ends(bed, 61 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
}

static void test_thousands_of_checkpoints_take_a_few_rows(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    bed->members[FIRST_SELLER].script.checkpoint_every_us = 2 * SECOND_US;
    bed->members[FIRST_SELLER + 1].script.checkpoint_every_us = 3 * SECOND_US;
    long_task_submit(bed, (struct terms){.mac = 2});
    testbed_wait(bed, 3 * HOUR_US + SECOND_US / 2);
    assert_true(testbed_progress(bed, KEEPER, &task.job).sequence > 5000);
    for (uint32_t node = KEEPER; node <= BUYER; node++)
        assert_int_equal(long_task_rows(bed, node).all, 4);
    for (uint32_t i = 0; i < bed->count; i++)
        if (i != BUYER)
            node_stop(&bed->nodes[i], NODE_OFF);
    testbed_take_back(bed, BUYER, &task.job);
    testbed_wait(bed, SECOND_US);
    node_invite(&bed->nodes[FIRST_SELLER], &bed->nodes[BUYER]);
    node_start(&bed->nodes[FIRST_SELLER]);
    long_task_await_start(bed, 2);
    assert_in_range(task.starts[2].behind_us, 3 * HOUR_US - 3 * SECOND_US, 3 * HOUR_US + SECOND_US);
}

static void test_few_checkpoints_of_sellers_that_left_are_held(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 8, &task);
    long_task_submit(bed, (struct terms){0});
    for (uint32_t moves = 0; moves < 7; moves++) {
        uint32_t seller = long_task_await_start(bed, moves);
        testbed_wait(bed, 35 * MINUTE_US);
        node_stop(&bed->nodes[seller], NODE_OFF);
    }
    for (uint32_t node = KEEPER; node <= BUYER; node++)
        assert_int_equal(long_task_rows(bed, node).with_files, 3);
}

static void test_a_flood_of_checkpoints_makes_few_changes(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 1, &task);
    bed->latency_us = 100;
    bed->members[FIRST_SELLER].script.checkpoint_every_us = MILLISECOND_US;
    long_task_submit(bed, (struct terms){0});
    testbed_wait(bed, MINUTE_US);
    assert_in_range(testbed_progress(bed, KEEPER, &task.job).sequence, 250, 350);
}

static void test_checkpoints_outlast_their_keepers_restart(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    uint32_t seller = long_task_submit(bed, (struct terms){0});
    testbed_wait(bed, 25 * MINUTE_US);
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    testbed_wait(bed, INTERVAL_US);
    node_start(&bed->nodes[KEEPER]);
    testbed_wait(bed, 2 * MINUTE_US);
    assert_int_equal(task.count, 1);
    node_stop(&bed->nodes[seller], NODE_OFF);
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    long_task_await_start(bed, 1);
    assert_goes_on_from(task, 1, 3 * INTERVAL_US);
}

static void test_checkpoints_outlast_their_keeper_given_a_standby(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 3, &task);
    bed->standbys[bed->standby_count++] = OTHER_BUYER;
    bed->members[OTHER_BUYER].settings.failover.stands_by = true;
    uint32_t seller = long_task_submit(bed, (struct terms){.estimate_us = 2 * HOUR_US});
    testbed_wait(bed, 25 * MINUTE_US);
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    node_stop(&bed->nodes[seller], NODE_OFF);
    seller = long_task_await_start(bed, 1);
    assert_goes_on_from(task, 1, 2 * INTERVAL_US);
    testbed_wait(bed, 15 * MINUTE_US);
    node_stop(&bed->nodes[seller], NODE_OFF);
    long_task_await_start(bed, 2);
    assert_goes_on_from(task, 2, 3 * INTERVAL_US);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, 91 * MINUTE_US, BUYER, task.job, JOB_SUCCEEDED);
}

static void test_checkpoints_put_off_a_seats_lapse_but_not_for_ever(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.slowdown = INFINITY;
    long_task_submit(bed, (struct terms){.estimate_us = SECOND_US});
    testbed_wait(bed, 23 * HOUR_US);
    assert_int_equal(task.count, 1);
    testbed_wait(bed, 2 * HOUR_US);
    assert_int_equal(task.count, 2);
}

static void test_a_short_last_run_does_not_make_other_tasks_overdue(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 2, &task);
    testbed_set_presence(bed, FIRST_SELLER, (struct presence){.paused = true});
    uint32_t seller =
        long_task_submit(bed, (struct terms){.task_count = 2, .estimate_us = 4 * HOUR_US});
    testbed_wait(bed, 4 * HOUR_US - MINUTE_US);
    testbed_set_presence(bed, seller, (struct presence){.paused = true});
    testbed_wait(bed, SECOND_US);
    testbed_set_presence(bed, FIRST_SELLER, (struct presence){0});
    long_task_await_start(bed, 2);
    testbed_set_presence(bed, seller, (struct presence){0});
    assert_ends(bed, 5 * HOUR_US, BUYER, task.job, JOB_SUCCEEDED);
    assert_int_equal(task.count, 3);
}

static void test_a_workflows_step_has_checkpoints_of_its_own(void **state) {
    struct long_task task;
    struct testbed *bed = long_task_market(state, 3, &task);
    struct graph_writer *writer = graph_writer_new();
    for (int step = 0; step < 2; step++) {
        struct terms terms =
            testbed_terms((struct terms){.estimate_us = HOUR_US, .checkpoints = step == 1});
        graph_writer_add_step(writer, &terms, 0, NO_GROUP);
    }
    graph_writer_add_need(writer, 1, 0, true);
    struct terms terms =
        testbed_add_workflow(bed, scripted_workflow_new(writer, false), (struct terms){0});
    task.job = testbed_submit(bed, BUYER, KEEPER, terms);
    for (uint32_t step = 0; step < 2; step++) {
        uint32_t seller = long_task_await_start(bed, 2 * step);
        testbed_wait(bed, 25 * MINUTE_US);
        node_stop(&bed->nodes[seller], NODE_OFF);
        long_task_await_start(bed, 2 * step + 1);
        testbed_wait(bed, 55 * MINUTE_US);
    }
    assert_goes_on_from(task, 1, 0);
    assert_goes_on_from(task, 3, 2 * INTERVAL_US);
    assert_int_equal(testbed_progress(bed, BUYER, &task.job).state, JOB_SUCCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_crash_loses_at_most_one_interval),
        STORY(test_a_checkpoint_counts_only_once_it_is_whole),
        STORY(test_a_retry_after_a_time_limit_goes_on),
        STORY(test_a_retry_after_a_cancellation_goes_on),
        STORY(test_a_bad_checkpoint_gives_way_to_the_one_before),
        STORY(test_a_task_falls_back_at_most_three_times),
        STORY(test_one_sellers_bad_checkpoint_and_failure_do_not_fail_a_task),
        STORY(test_a_seller_that_fails_everything_costs_no_checkpoint),
        STORY(test_a_quorums_runs_go_on_only_from_their_own_checkpoints),
        STORY(test_thousands_of_checkpoints_take_a_few_rows),
        STORY(test_few_checkpoints_of_sellers_that_left_are_held),
        STORY(test_a_flood_of_checkpoints_makes_few_changes),
        STORY(test_checkpoints_outlast_their_keepers_restart),
        STORY(test_checkpoints_outlast_their_keeper_given_a_standby),
        STORY(test_checkpoints_put_off_a_seats_lapse_but_not_for_ever),
        STORY(test_a_short_last_run_does_not_make_other_tasks_overdue),
        STORY(test_a_workflows_step_has_checkpoints_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
