/* Jobs that get their tasks while they run. */
#include "tests/simulation/story.h"

#include "market/message.h"

enum { STANDBY = OTHER_BUYER, BATCH = 20 };

static const char input[] = "what the buyer signed";

static struct id open_job(struct testbed *bed, uint32_t keeper, struct terms terms) {
    terms.open = true;
    return testbed_submit(bed, BUYER, keeper, terms);
}

/* Returns when the API would answer. The tasks share a file. */
static void add_batch(struct testbed *bed, const struct id *job) {
    static const struct added_file file = {"data", {.size = 100000}, false};
    struct added_task tasks[BATCH];
    for (size_t i = 0; i < BATCH; i++)
        tasks[i] = (struct added_task){{(const uint8_t *)input, sizeof input}, &file, 1};
    assert_within(bed, MINUTE_US, audit_book(bed->audit, &bed->nodes[BUYER], job) != NULL);
    uint32_t before = testbed_progress(bed, BUYER, job).chain.tasks;
    testbed_add(bed, BUYER, job, (struct addition_request){.tasks = tasks, .task_count = BATCH});
    assert_within(bed, SECOND_US, testbed_progress(bed, BUYER, job).chain.tasks == before + BATCH);
}

static void await_successes(struct testbed *bed, uint32_t node, const struct id *job,
                            uint32_t count) {
    assert_within(bed, HOUR_US, testbed_progress(bed, node, job).succeeded == count);
}

static void close_and_expect(struct testbed *bed, struct id job, enum job_state end,
                             uint32_t paid) {
    testbed_add(bed, BUYER, &job, (struct addition_request){.closes = true});
    assert_ends(bed, HOUR_US, BUYER, job, end);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, paid);
}

static void test_an_idle_job_holds_no_slot_and_goes_on_later(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->nodes[BUYER].behind_nat = bed->nodes[FIRST_SELLER].behind_nat = true;
    testbed_start(bed);
    struct id job = open_job(bed, KEEPER, (struct terms){0});
    add_batch(bed, &job);
    await_successes(bed, BUYER, &job, BATCH);

    struct id other = testbed_submit(bed, OTHER_BUYER, KEEPER, (struct terms){0});
    assert_ends(bed, 10 * SECOND_US, OTHER_BUYER, other, JOB_SUCCEEDED);
    testbed_wait(bed, 24 * HOUR_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_OPEN);
    add_batch(bed, &job);
    close_and_expect(bed, job, JOB_SUCCEEDED, 2 * BATCH);
}

static void test_a_held_job_takes_tasks_and_starts_none(void **state) {
    struct testbed *bed = story_started(state, 2);
    bed->controls.held = true;
    struct id job =
        open_job(bed, KEEPER, (struct terms){.mac = 2, .award = AWARD_QUORUM, .award_count = 2});
    add_batch(bed, &job);
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_progress(bed, KEEPER, &job).chain.tasks, BATCH);
    assert_int_equal(testbed_started(bed), 0);
    testbed_amend(bed, BUYER, &job, (struct amendment_request){.held = &(bool){false}});
    close_and_expect(bed, job, JOB_SUCCEEDED, 2 * BATCH);
}

static void test_a_cancelled_task_is_stopped_and_not_paid(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = open_job(bed, KEEPER, (struct terms){.estimate_us = MINUTE_US});
    add_batch(bed, &job);
    assert_within(bed, MINUTE_US, testbed_running(bed) == 1);
    testbed_add(
        bed, BUYER, &job,
        (struct addition_request){.cancelled = (uint32_t[]){0, BATCH - 1}, .cancelled_count = 2});
    close_and_expect(bed, job, JOB_CANCELLED, BATCH - 2);
    assert_int_equal(testbed_started(bed), BATCH - 1);
}

static void (*real_send)(void *context, link_id link, struct bytes encoded);

static void send_no_cancellation(void *context, link_id link, struct bytes encoded) {
    struct message message;
    assert_true(message_decode(encoded, &message));
    const struct addition *addition =
        message.type == MESSAGE_ADD ? addition_restore(message.addition) : NULL;
    if (addition == NULL || addition->content.cancelled_count == 0)
        real_send(context, link, encoded);
    addition_unref(addition);
}

/* The keeper does not know that it was restored. It gets the task again without its input, and only
 * much later what cancels it. */
static void test_a_cancelled_task_runs_neither_after_a_restore_nor_a_retry(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = open_job(bed, KEEPER, (struct terms){0});
    testbed_wait(bed, MINUTE_US);
    testbed_back_up(bed, KEEPER);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    const struct added_task task = {.standard_input = {(const uint8_t *)input, sizeof input}};
    testbed_add(bed, BUYER, &job, (struct addition_request){.tasks = &task, .task_count = 1});
    testbed_wait(bed, MINUTE_US);
    testbed_add(bed, BUYER, &job,
                (struct addition_request){.cancelled = &(uint32_t){0}, .cancelled_count = 1});
    testbed_wait(bed, MINUTE_US);
    node_start(&bed->nodes[FIRST_SELLER]);

    real_send = bed->testnet->driver.market.send;
    bed->testnet->driver.market.send = send_no_cancellation;
    testbed_restore(bed, KEEPER, false);
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_progress(bed, KEEPER, &job).chain.additions, 1);
    bed->testnet->driver.market.send = real_send;
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    node_start(&bed->nodes[BUYER]);
    testbed_wait(bed, MINUTE_US);
    close_and_expect(bed, job, JOB_CANCELLED, 0);

    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_CANCELLED);
    assert_int_equal(testbed_started(bed), 0);
}

static void test_a_restored_keeper_gets_the_lost_tasks_from_the_buyer(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = open_job(bed, KEEPER, (struct terms){0});
    add_batch(bed, &job);
    await_successes(bed, BUYER, &job, BATCH);
    testbed_back_up(bed, KEEPER);
    add_batch(bed, &job);
    await_successes(bed, BUYER, &job, 2 * BATCH);
    testbed_restore(bed, KEEPER, true);
    add_batch(bed, &job);
    close_and_expect(bed, job, JOB_SUCCEEDED, 3 * BATCH);
    assert_int_equal(testbed_started(bed), 3 * BATCH);
}

static void test_a_restored_buyer_gets_the_lost_tasks_from_the_keeper(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = open_job(bed, KEEPER, (struct terms){0});
    add_batch(bed, &job);
    await_successes(bed, BUYER, &job, BATCH);
    testbed_back_up(bed, BUYER);
    add_batch(bed, &job);
    await_successes(bed, BUYER, &job, 2 * BATCH);
    testbed_restore(bed, BUYER, true);
    await_successes(bed, BUYER, &job, 2 * BATCH);
    add_batch(bed, &job);
    close_and_expect(bed, job, JOB_SUCCEEDED, 3 * BATCH);
}

static void test_a_standby_runs_the_added_tasks_while_the_buyer_is_off(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->standbys[bed->standby_count++] = STANDBY;
    bed->members[STANDBY].settings.failover.stands_by = true;
    testbed_start(bed);
    struct id job = open_job(bed, KEEPER, (struct terms){.estimate_us = MINUTE_US});
    add_batch(bed, &job);
    assert_within(bed, MINUTE_US, testbed_progress(bed, STANDBY, &job).chain.tasks == BATCH);
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    await_successes(bed, STANDBY, &job, BATCH);
    node_start(&bed->nodes[BUYER]);
    node_start(&bed->nodes[KEEPER]);
    await_successes(bed, BUYER, &job, BATCH);
    add_batch(bed, &job);
    close_and_expect(bed, job, JOB_SUCCEEDED, 2 * BATCH);
}

static struct {
    void (*send)(void *context, link_id link, struct bytes encoded);
    enum message_type type;
} cheat;

static void send_with_other_input(void *context, link_id link, struct bytes encoded) {
    struct message message;
    assert_true(message_decode(encoded, &message));
    g_autofree uint8_t *copy = g_memdup2(encoded.data, encoded.size);
    uint8_t *found = memmem(copy, encoded.size, input, sizeof input);
    if (found != NULL && message.type == cheat.type)
        ++*found;
    cheat.send(context, link, (struct bytes){copy, encoded.size});
}

static void expect_forgery_noticed(void **state, enum message_type type, uint32_t receiver) {
    struct testbed *bed = story_started(state, 1);
    cheat.send = bed->testnet->driver.market.send;
    cheat.type = type;
    bed->testnet->driver.market.send = send_with_other_input;
    struct id job = open_job(bed, KEEPER, (struct terms){0});
    add_batch(bed, &job);
    testbed_wait(bed, MINUTE_US);
    assert_true(peer_counters(bed->nodes[receiver].peer)->messages_forged > 0);
    assert_int_equal(testbed_started(bed), 0);
}

static void test_a_keeper_takes_no_task_that_the_buyer_has_not_signed(void **state) {
    expect_forgery_noticed(state, MESSAGE_ADD, KEEPER);
}

static void test_a_seller_runs_no_task_that_the_buyer_has_not_signed(void **state) {
    expect_forgery_noticed(state, MESSAGE_GRANT, FIRST_SELLER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_an_idle_job_holds_no_slot_and_goes_on_later),
        STORY(test_a_held_job_takes_tasks_and_starts_none),
        STORY(test_a_cancelled_task_is_stopped_and_not_paid),
        STORY(test_a_cancelled_task_runs_neither_after_a_restore_nor_a_retry),
        STORY(test_a_restored_keeper_gets_the_lost_tasks_from_the_buyer),
        STORY(test_a_restored_buyer_gets_the_lost_tasks_from_the_keeper),
        STORY(test_a_standby_runs_the_added_tasks_while_the_buyer_is_off),
        STORY(test_a_keeper_takes_no_task_that_the_buyer_has_not_signed),
        STORY(test_a_seller_runs_no_task_that_the_buyer_has_not_signed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
