/* Holding a job, its max-running, and other limits. The audit checks every grant against them. */
#include "tests/simulation/story.h"

enum { SELLERS = 4, RAM_NEEDED = 2000, STANDBY = OTHER_BUYER };

#define RUN_US MINUTE_US

struct tally {
    uint32_t most_running;
};

static void note_running(struct testbed *bed, struct node *node) {
    (void)node;
    struct tally *tally = bed->owner;
    tally->most_running = MAX(tally->most_running, testbed_running(bed));
}

static void fail_without_ram(struct testbed *bed, struct node *node,
                             const struct run_request *request, struct run_plan *plan) {
    (void)bed, (void)node;
    if (request->task % 2 == 1 && request->call->terms.resources.ram_bytes < RAM_NEEDED)
        plan->outcome = OUTCOME_MEMORY_LIMIT;
}

static struct testbed *market(void **state, bool has_standby) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, SELLERS);
    bed->standbys[0] = STANDBY;
    bed->standby_count = has_standby;
    for (uint32_t i = 0; i < bed->count; i++) {
        bed->members[i].settings.seller.capacity.ram_bytes = RAM_NEEDED;
        bed->members[i].settings.failover = (struct failover_settings){.stands_by = true};
    }
    testbed_start(bed);
    return bed;
}

static struct id submit(struct testbed *bed, uint32_t keeper, uint32_t tasks) {
    return testbed_submit(
        bed, BUYER, keeper,
        (struct terms){.task_count = tasks, .estimate_us = RUN_US, .resources.ram_bytes = 1000});
}

static void set_held(struct testbed *bed, const struct id *job, bool held) {
    testbed_amend(bed, BUYER, job, (struct amendment_request){.held = &held});
}

static void set_max_running(struct testbed *bed, const struct id *job, uint32_t limit) {
    testbed_amend(bed, BUYER, job, (struct amendment_request){.max_running = &limit});
}

static void retry_with_ram(struct testbed *bed, const struct id *job, uint64_t ram_bytes) {
    testbed_amend(
        bed, BUYER, job,
        (struct amendment_request){.limits = &(struct step_limits){.ram_bytes = ram_bytes}});
}

static void assert_stays_held(struct testbed *bed, const struct id *job, uint32_t started) {
    testbed_wait(bed, 10 * RUN_US);
    assert_int_equal(testbed_started(bed), started);
    assert_true(story_says(bed, job, "it is held"));
}

static void test_a_hold_outlasts_a_restart_a_restore_a_takeover_and_a_take_back(void **state) {
    struct testbed *bed = market(state, true);
    struct id job = submit(bed, KEEPER, 20);
    assert_within(bed, MINUTE_US, testbed_running(bed) == SELLERS);
    assert_within(bed, MINUTE_US,
                  testbed_progress(bed, KEEPER, &job).standby.state == STANDBY_READY);
    testbed_back_up(bed, KEEPER);
    set_held(bed, &job, true);
    assert_stays_held(bed, &job, SELLERS);
    assert_int_equal(testbed_progress(bed, BUYER, &job).succeeded, SELLERS);

    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    assert_stays_held(bed, &job, SELLERS);
    testbed_restore(bed, KEEPER, true);
    assert_stays_held(bed, &job, SELLERS);

    node_stop(&bed->nodes[BUYER], NODE_OFF);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    assert_within(bed, HOUR_US,
                  testbed_progress(bed, STANDBY, &job).state == JOB_OPEN &&
                      audit_book(bed->audit, &bed->nodes[STANDBY], &job)->job.epoch > 0);
    testbed_wait(bed, 10 * RUN_US);
    node_start(&bed->nodes[BUYER]);
    assert_stays_held(bed, &job, SELLERS);

    testbed_take_back(bed, BUYER, &job);
    assert_stays_held(bed, &job, SELLERS);
    set_held(bed, &job, false);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 20);
}

static void test_a_hold_recalls_the_seats_that_were_taken_ahead(void **state) {
    struct testbed *bed = market(state, false);
    struct id job = testbed_submit(
        bed, BUYER, BUYER, (struct terms){.task_count = 10000, .estimate_us = 30 * MILLISECOND_US});
    assert_within(bed, MINUTE_US, testbed_progress(bed, BUYER, &job).succeeded > 200);
    assert_true(testbed_runs_with_fate(bed, BUYER, &job, FATE_RUNNING) > 2 * SELLERS);
    set_held(bed, &job, true);
    testbed_wait(bed, 2 * bed->latency_us);
    assert_stays_held(bed, &job, testbed_started(bed));
    assert_true(testbed_runs_with_fate(bed, BUYER, &job, FATE_RETURNED) > 0);
}

static void test_a_hold_reaches_a_keeper_that_was_away(void **state) {
    struct testbed *bed = market(state, false);
    struct id job = submit(bed, KEEPER, 20);
    assert_within(bed, MINUTE_US, testbed_running(bed) == SELLERS);
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    set_held(bed, &job, true);
    testbed_wait(bed, SECOND_US);
    const struct book *book = audit_book(bed->audit, &bed->nodes[BUYER], &job);
    assert_true(book->job.amendment_pending);
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[BUYER]);
    node_start(&bed->nodes[KEEPER]);
    assert_stays_held(bed, &job, SELLERS);
    assert_false(book->job.amendment_pending);
}

static void test_only_the_buyer_can_amend(void **state) {
    struct testbed *bed = market(state, false);
    struct id job = submit(bed, KEEPER, 20), other = submit(bed, KEEPER, 1);
    uint8_t buffer[AMENDMENT_BYTES_MAX];
    struct env *buyer = peer_env(bed->nodes[BUYER].peer),
               *keeper = peer_env(bed->nodes[KEEPER].peer);
    const struct amendment_request hold = {.held = &(bool){true}};
    struct bytes none = {0}, forged = amendment_sign(keeper, &job, none, &hold, buffer);
    assert_false(amendment_replaces(keeper, forged, none, &job, &buyer->key));
    struct bytes genuine = amendment_sign(buyer, &job, none, &hold, buffer);
    assert_true(amendment_replaces(keeper, genuine, none, &job, &buyer->key));
    assert_false(amendment_replaces(keeper, genuine, none, &other, &buyer->key));
    assert_false(amendment_replaces(keeper, genuine, genuine, &job, &buyer->key));
}

static void test_max_running_is_used_in_full_and_can_be_changed(void **state) {
    struct tally tally = {0};
    struct testbed *bed = market(state, false);
    bed->owner = &tally;
    bed->after_turn = note_running;
    bed->controls.max_running = 2;
    struct id job = submit(bed, KEEPER, 40);
    assert_within(bed, 5 * RUN_US + RUN_US / 2, testbed_progress(bed, BUYER, &job).succeeded == 10);
    assert_within(bed, RUN_US, story_says(bed, &job, "its max-running of 2 is reached"));
    assert_int_equal(tally.most_running, 2);

    set_max_running(bed, &job, 0);
    assert_within(bed, RUN_US / 2, testbed_running(bed) == SELLERS);
    set_max_running(bed, &job, 1);
    testbed_wait(bed, 2 * RUN_US);
    tally.most_running = 0;
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(tally.most_running, 1);
    assert_int_equal(testbed_started(bed), 40);
    bed->after_turn = NULL;
}

/* Each failure needs a second seller, and a retry makes many started tasks wait at once. */
static void test_max_running_covers_second_opinions_and_retries(void **state) {
    struct tally tally = {0};
    struct testbed *bed = market(state, false);
    bed->owner = &tally;
    bed->after_turn = note_running;
    bed->adjust_run = fail_without_ram;
    bed->controls.max_running = 2;
    struct id job = submit(bed, KEEPER, 60);
    assert_ends(bed, 2 * HOUR_US, BUYER, job, JOB_FAILED);
    assert_int_equal(testbed_started(bed), 30 + 2 * 30);
    retry_with_ram(bed, &job, RAM_NEEDED);
    assert_ends(bed, 16 * RUN_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 30 + 2 * 30 + 30);
    assert_int_equal(tally.most_running, 2);
    bed->after_turn = NULL;
}

static void test_runs_under_the_old_limits_do_not_fail_their_tasks(void **state) {
    struct testbed *bed = market(state, false);
    bed->adjust_run = fail_without_ram;
    /* With the network, one failure would be final. */
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].settings.seller.allow_network = true;
    struct id job =
        testbed_submit(bed, BUYER, KEEPER,
                       (struct terms){.task_count = 8, .estimate_us = RUN_US, .network = true});
    assert_within(bed, MINUTE_US, testbed_running(bed) == SELLERS);
    retry_with_ram(bed, &job, RAM_NEEDED);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 8 + SELLERS / 2);
    assert_comes_to_rest(bed);
}

static void test_limits_that_no_seller_meets_are_the_reason_until_they_are_lowered(void **state) {
    struct testbed *bed = market(state, false);
    bed->controls.held = true;
    struct id job = submit(bed, BUYER, 2);
    testbed_wait(bed, SECOND_US);
    retry_with_ram(bed, &job, RAM_NEEDED + 1);
    assert_stays_held(bed, &job, 0);
    set_held(bed, &job, false);
    assert_within(bed, MINUTE_US, testbed_wait_reason(bed, BUYER, &job).cause == WAIT_DECLINED);
    retry_with_ram(bed, &job, RAM_NEEDED);
    assert_ends(bed, 2 * RUN_US, BUYER, job, JOB_SUCCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_hold_outlasts_a_restart_a_restore_a_takeover_and_a_take_back),
        STORY(test_a_hold_recalls_the_seats_that_were_taken_ahead),
        STORY(test_a_hold_reaches_a_keeper_that_was_away),
        STORY(test_only_the_buyer_can_amend),
        STORY(test_max_running_is_used_in_full_and_can_be_changed),
        STORY(test_max_running_covers_second_opinions_and_retries),
        STORY(test_runs_under_the_old_limits_do_not_fail_their_tasks),
        STORY(test_limits_that_no_seller_meets_are_the_reason_until_they_are_lowered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
