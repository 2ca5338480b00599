/* Under `--mac auto`: who gets a task's first seat, and when it gets a second. */
#include "tests/simulation/story.h"

enum { SLOW = FIRST_SELLER, FAST, THIRD };

static struct id submit(struct testbed *bed, struct terms terms) {
    terms = testbed_terms(terms);
    terms_set_auto_mac(&terms);
    return testbed_submit(bed, BUYER, BUYER, terms);
}

static void set_speed(struct testbed *bed, uint32_t seller, double claimed, double real) {
    bed->members[seller].settings.seller.speed = claimed;
    bed->members[seller].script.slowdown = 1 / real;
}

static void set_paused(struct testbed *bed, uint32_t seller, bool paused) {
    testbed_set_presence(bed, seller, (struct presence){.paused = paused});
}

/* SLOW has had a task of an hour for `head_start_us` when FAST, four times as fast, turns up. */
static struct id start_on_slow(void **state, double real_speed, int64_t head_start_us) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    set_speed(bed, FAST, 4, real_speed);
    testbed_start(bed);
    set_paused(bed, FAST, true);
    struct id job = submit(bed, (struct terms){.estimate_us = HOUR_US});
    testbed_wait(bed, head_start_us);
    set_paused(bed, FAST, false);
    return job;
}

static void test_equal_sellers_run_each_task_once(void **state) {
    struct testbed *bed = story_started(state, 6);
    struct id job = submit(bed, (struct terms){.task_count = 3, .estimate_us = 10 * HOUR_US});
    assert_ends(bed, 10 * HOUR_US + MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 3);
}

static void test_the_fastest_idle_seller_gets_each_task(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 8);
    set_speed(bed, THIRD, 2, 2);
    testbed_start(bed);
    for (int i = 0; i < 6; i++) { /* It is found in turn through the DHT, and on its link. */
        struct id job = submit(bed, (struct terms){.estimate_us = MINUTE_US});
        assert_ends(bed, 32 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
        testbed_wait(bed, i % 2 ? 5 * MINUTE_US : SECOND_US);
    }
    assert_int_equal(bed->members[THIRD].started, 6);
    assert_int_equal(testbed_started(bed), 6);
}

static void test_a_much_faster_seller_takes_over_a_young_run(void **state) {
    struct id job = start_on_slow(state, 4, 2 * MINUTE_US);
    struct testbed *bed = *state;
    testbed_wait(bed, 2 * MINUTE_US);
    assert_int_equal(bed->members[SLOW].running, 0);
    assert_ends(bed, 14 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
}

static void test_it_leaves_a_run_that_is_nearly_done(void **state) {
    struct id job = start_on_slow(state, 4, 50 * MINUTE_US);
    struct testbed *bed = *state;
    assert_ends(bed, 11 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 1);
}

static void test_a_strangers_claim_does_not_cost_a_run_much_work(void **state) {
    struct id job = start_on_slow(state, 0.01, 10 * MINUTE_US);
    struct testbed *bed = *state;
    assert_ends(bed, 51 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(bed->members[FAST].started, 1);
    assert_int_equal(bed->members[SLOW].started, 1);
}

static void test_a_seller_that_takes_over_and_leaves_costs_a_task_one_run(void **state) {
    struct id job = start_on_slow(state, 4, SECOND_US);
    struct testbed *bed = *state;
    for (int i = 0; i < 10; i++) {
        testbed_wait(bed, 5 * SECOND_US);
        set_paused(bed, FAST, i % 2 == 0);
    }
    set_paused(bed, FAST, true);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_in_range(bed->members[FAST].started, 2, 6);
    assert_int_equal(bed->members[SLOW].started, 2);
}

static void test_a_keepers_restart_costs_no_run(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    set_speed(bed, FAST, 1.5, 1.5);
    testbed_start(bed);
    struct id job = submit(bed, (struct terms){0});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    set_paused(bed, FAST, true);
    bed->members[SLOW].script.slowdown = bed->members[FAST].script.slowdown = 36000;
    job = submit(bed, (struct terms){0});
    testbed_wait(bed, 9 * HOUR_US);
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[BUYER]);
    set_paused(bed, FAST, false);
    assert_ends(bed, 61 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_run_that_is_late_for_its_job_gets_a_rival(void **state) {
    struct testbed *bed = story_started(state, 4);
    struct id job = submit(bed, (struct terms){.task_count = 40, .estimate_us = 10 * SECOND_US});
    assert_within(bed, MINUTE_US, bed->members[SLOW].finished > 0);
    bed->members[SLOW].script.slowdown = INFINITY;
    assert_ends(bed, 3 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 41);
}

static void test_a_lone_task_on_a_hanging_seller_gets_a_rival(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    set_speed(bed, FAST, 200, 0);
    testbed_start(bed);
    struct id job = submit(bed, (struct terms){0});
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(bed->members[FAST].started, 1);
}

static void test_a_false_claim_of_speed_is_corrected(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 3);
    set_speed(bed, FAST, 2, 0.5);
    testbed_start(bed);
    struct id job = submit(bed, (struct terms){.task_count = 100, .estimate_us = 5 * SECOND_US});
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, SECOND_US);
    uint32_t before = bed->members[FAST].started;
    job = submit(bed, (struct terms){.estimate_us = 5 * SECOND_US});
    assert_ends(bed, 6 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(bed->members[FAST].started, before);
}

static void test_a_task_with_the_network_never_gets_a_rival(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++) {
        bed->members[i].settings.seller.allow_network = true;
        bed->members[i].script.slowdown = INFINITY;
    }
    testbed_start(bed);
    submit(bed, (struct terms){.network = true});
    testbed_wait(bed, 3 * HOUR_US);
    assert_int_equal(testbed_started(bed), 1);
}

static void test_a_seller_that_has_just_worked_is_seated_within_one_latency(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = submit(bed, (struct terms){0});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, SECOND_US);
    submit(bed, (struct terms){0});
    assert_within(bed, 2 * bed->latency_us, testbed_running(bed) == 1);
}

static void test_that_holds_for_another_size_and_after_another_buyer(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    testbed_set_slots(bed, FIRST_SELLER, 4);
    testbed_start(bed);
    struct id job = submit(bed, (struct terms){0});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    job = testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){0});
    assert_ends(bed, MINUTE_US, OTHER_BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, SECOND_US);
    submit(bed, (struct terms){.resources.cpus = 3});
    assert_within(bed, 2 * bed->latency_us, testbed_running(bed) == 1);
}

/* Each buyer submits 16 jobs at once. Returns how many seats were given back. */
static uint32_t run_for_both_buyers(struct testbed *bed) {
    struct terms terms = testbed_terms((struct terms){.estimate_us = 100 * MILLISECOND_US});
    terms_set_auto_mac(&terms);
    struct id jobs[32];
    uint32_t returned = 0;
    for (uint32_t i = 0; i < G_N_ELEMENTS(jobs); i++)
        jobs[i] = testbed_submit(bed, BUYER + i % 2, BUYER + i % 2, terms);
    for (uint32_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
        assert_ends(bed, MINUTE_US, BUYER + i % 2, jobs[i], JOB_SUCCEEDED);
        returned += testbed_runs_with_fate(bed, BUYER + i % 2, &jobs[i], FATE_RETURNED);
    }
    testbed_wait(bed, SECOND_US);
    return returned;
}

static void test_keepers_do_not_go_on_granting_the_same_room(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    testbed_set_slots(bed, FIRST_SELLER, 16);
    testbed_start(bed);
    run_for_both_buyers(bed);
    testbed_wait(bed, 5 * SECOND_US);
    assert_int_equal(run_for_both_buyers(bed), 16);
    struct id job = testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){0});
    assert_ends(bed, 2 * SECOND_US, OTHER_BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, 4 * bed->latency_us);
    submit(bed, (struct terms){.estimate_us = 100 * MILLISECOND_US});
    assert_false(testbed_until(bed, testbed_running(bed) == 1, 2 * bed->latency_us));
    assert_within(bed, 2 * bed->latency_us, testbed_running(bed) == 1); /* It has asked. */
}

static void test_a_stream_of_tasks_stays_with_the_fastest_seller(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    set_speed(bed, FAST, 1.2, 1.2);
    testbed_set_slots(bed, FAST, 16);
    testbed_start(bed);
    struct terms terms = {.task_count = 17, .estimate_us = 4 * bed->latency_us};
    struct id job = submit(bed, terms);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, SECOND_US);
    uint32_t before = bed->members[SLOW].started;
    terms.task_count = 1;
    for (int i = 0; i < 50; i++) { /* So the seller's news always crosses a grant. */
        submit(bed, terms);
        testbed_wait(bed, bed->latency_us);
    }
    assert_int_equal(bed->members[SLOW].started, before);
}

static void test_a_seat_that_went_unasked_to_a_lost_seller_soon_gets_a_rival(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    set_speed(bed, FAST, 2, 2);
    testbed_start(bed);
    struct id job = submit(bed, (struct terms){0});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, SECOND_US);
    node_sleep(&bed->nodes[FAST]);
    job = submit(bed, (struct terms){0});
    assert_ends(bed, 6 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_equal_sellers_run_each_task_once),
        STORY(test_the_fastest_idle_seller_gets_each_task),
        STORY(test_a_much_faster_seller_takes_over_a_young_run),
        STORY(test_it_leaves_a_run_that_is_nearly_done),
        STORY(test_a_strangers_claim_does_not_cost_a_run_much_work),
        STORY(test_a_seller_that_takes_over_and_leaves_costs_a_task_one_run),
        STORY(test_a_keepers_restart_costs_no_run),
        STORY(test_a_run_that_is_late_for_its_job_gets_a_rival),
        STORY(test_a_lone_task_on_a_hanging_seller_gets_a_rival),
        STORY(test_a_false_claim_of_speed_is_corrected),
        STORY(test_a_task_with_the_network_never_gets_a_rival),
        STORY(test_a_seller_that_has_just_worked_is_seated_within_one_latency),
        STORY(test_that_holds_for_another_size_and_after_another_buyer),
        STORY(test_keepers_do_not_go_on_granting_the_same_room),
        STORY(test_a_stream_of_tasks_stays_with_the_fastest_seller),
        STORY(test_a_seat_that_went_unasked_to_a_lost_seller_soon_gets_a_rival),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
