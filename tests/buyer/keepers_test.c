/* Jobs that another peer keeps for their buyer. */
#include "tests/simulation/story.h"

static enum handover handover_of(const struct testbed *bed, const struct id *job) {
    const struct book *book = audit_book(bed->audit, &bed->nodes[BUYER], job);
    return book ? book->job.handover : HANDOVER_PENDING;
}

static struct id hand_over(struct testbed *bed, struct terms terms) {
    struct id job = testbed_submit(bed, BUYER, KEEPER, terms);
    assert_within(bed, SECOND_US, handover_of(bed, &job) == HANDOVER_KEPT);
    return job;
}

static void test_a_buyer_behind_nat_is_off_from_submission_to_the_end(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 3);
    for (uint32_t i = BUYER; i < bed->count; i++)
        bed->nodes[i].behind_nat = true;
    testbed_start(bed);
    struct id job = hand_over(bed, (struct terms){.task_count = 300, .mac = 2});
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    assert_ends(bed, 3 * MINUTE_US, KEEPER, job, JOB_SUCCEEDED);

    testbed_wait(bed, DAY_US);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_WON), 300);
}

static void test_a_peer_that_keeps_for_nobody_refuses(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, OTHER_BUYER, (struct terms){0});
    assert_within(bed, SECOND_US, handover_of(bed, &job) == HANDOVER_REFUSED);
    assert_int_equal(testbed_started(bed), 0);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_buyer_takes_back_what_its_lost_keeper_had_not_done(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(bed, (struct terms){.task_count = 20, .estimate_us = 10 * SECOND_US});
    assert_within(bed, MINUTE_US, testbed_progress(bed, BUYER, &job).succeeded == 10);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 20);
    assert_in_range(testbed_started(bed), 20, 24);
}

static void test_a_cancellation_reaches_a_keeper_that_was_away(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(bed, (struct terms){.estimate_us = DAY_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 1);
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    testbed_wish(bed, BUYER, &job, WISH_CANCEL);
    testbed_wait(bed, MINUTE_US);
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_CANCELLED);
    assert_within(bed, MINUTE_US, testbed_running(bed) == 0);
}

static void test_a_keeper_that_moves_is_found_again(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(bed, (struct terms){.task_count = 6, .estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 2);
    node_change_address(&bed->nodes[KEEPER]);
    assert_ends(bed, 30 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
}

static void test_a_thousand_tasks_survive_fifty_kills(void **state) {
    struct testbed *bed = story_started(state, 4);
    struct id job = hand_over(bed, (struct terms){.task_count = 1000, .mac = 2});
    struct random random = {1};
    for (int kills = 0; kills < 50; kills++) {
        struct node *victim = &bed->nodes[random_below(&random, bed->count)];
        testbed_wait(bed, random_below(&random, 4 * SECOND_US));
        node_stop(victim, NODE_CRASHED);
        testbed_wait(bed, random_below(&random, SECOND_US));
        node_start(victim);
    }
    assert_int_equal(testbed_progress(bed, KEEPER, &job).state, JOB_OPEN);
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_WON), 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_buyer_behind_nat_is_off_from_submission_to_the_end),
        STORY(test_a_peer_that_keeps_for_nobody_refuses),
        STORY(test_a_buyer_takes_back_what_its_lost_keeper_had_not_done),
        STORY(test_a_cancellation_reaches_a_keeper_that_was_away),
        STORY(test_a_keeper_that_moves_is_found_again),
        STORY(test_a_thousand_tasks_survive_fifty_kills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
