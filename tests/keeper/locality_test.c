/* Which seller gets which task when tasks differ in their inputs, and fetching those early. */
#include "emulator/virtual/links.h"
#include "emulator/virtual/locality.h"
#include "market/message.h"
#include "tests/simulation/story.h"

enum { FILES = 12, FILE_BYTES = 10000000, LINK_BYTES_PER_S = 10000000 };
#define FETCH_US SECOND_US

static size_t file_and_script(uint64_t file, struct task_input *inputs) {
    inputs[0] = (struct task_input){.blob = {.id.bytes = {1}, .size = 1000}};
    inputs[1] = (struct task_input){.blob = {.id.bytes = {2, file}, .size = FILE_BYTES}};
    return 2;
}

static size_t by_file(const struct call *call, uint32_t task, struct task_input *inputs) {
    return file_and_script((uint64_t)task * FILES / call->terms.task_count, inputs);
}

static size_t by_parameter(const struct call *call, uint32_t task, struct task_input *inputs) {
    (void)call;
    return file_and_script(task % FILES, inputs);
}

static size_t by_task(const struct call *call, uint32_t task, struct task_input *inputs) {
    return call->terms.package_bytes > 0 ? file_and_script(task, inputs) : 0;
}

static size_t two_files(const struct call *call, uint32_t task, struct task_input *inputs) {
    (void)call;
    return file_and_script(task % 2, inputs);
}

static struct testbed *market(void **state, uint32_t sellers, typeof(by_task) *inputs_of) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, sellers);
    bed->inputs_of = inputs_of;
    for (uint32_t i = 0; i < bed->count; i++)
        bed->nodes[i].bytes_per_s = i < FIRST_SELLER ? 10 * LINK_BYTES_PER_S : LINK_BYTES_PER_S;
    return bed;
}

static struct terms tasks_of(uint32_t count, int64_t run_us) {
    return (struct terms){
        .task_count = count, .estimate_us = run_us, .package_bytes = (uint64_t)FILES * FILE_BYTES};
}

/* Of the large files, whole or not, on all sellers. */
static uint32_t copies(const struct testbed *bed) {
    uint32_t count = 0;
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++) {
        const struct node_files *files = bed->nodes[i].files;
        count += files && files->cache ? g_hash_table_size(files->cache) - 1 : 0;
    }
    return count;
}

static double seconds_to_run(struct testbed *bed, uint32_t keeper, struct terms terms) {
    int64_t began_us = bed->events.now_us;
    uint32_t before = copies(bed);
    struct id job = testbed_submit(bed, BUYER, keeper, terms);
    assert_ends(bed, DAY_US, BUYER, job, JOB_SUCCEEDED);
    struct job_progress progress = testbed_progress(bed, BUYER, &job);
    double seconds = seconds_of(progress.ended_wall_us - progress.submitted_wall_us);
    print_message("at %.0f s: %.2f s, %u new copies\n", seconds_of(began_us), seconds,
                  copies(bed) - before);
    assert_comes_to_rest(bed);
    return seconds;
}

static void check_sweep(struct testbed *bed) {
    testbed_start(bed);
    assert_true(seconds_to_run(bed, BUYER, tasks_of(FILES * 10, 2 * SECOND_US)) < 63);
    assert_in_range(copies(bed), FILES, FILES + 2);
}

static void test_a_sweep_by_file_sends_each_file_to_one_seller(void **state) {
    check_sweep(market(state, 4, by_file));
}

static void test_a_sweep_by_parameter_sends_each_file_to_one_seller(void **state) {
    check_sweep(market(state, 4, by_parameter));
}

static void test_no_slot_idles_when_the_tasks_left_are_held_elsewhere(void **state) {
    struct testbed *bed = market(state, 6, two_files);
    testbed_start(bed);
    assert_true(seconds_to_run(bed, BUYER, tasks_of(120, 2 * SECOND_US)) < 44);
    assert_in_range(copies(bed), 6, 8);
}

static void test_a_quorum_sends_each_file_to_about_two_sellers(void **state) {
    struct testbed *bed = market(state, 6, by_parameter);
    testbed_start(bed);
    struct terms terms = tasks_of(FILES * 10, 2 * SECOND_US);
    terms.award = AWARD_QUORUM;
    terms.award_count = 2;
    assert_true(seconds_to_run(bed, BUYER, terms) < 88);
    assert_in_range(copies(bed), 2 * FILES, 3 * FILES);
}

static void test_a_later_job_follows_the_caches_to_another_keeper_after_restarts(void **state) {
    struct testbed *bed = market(state, 4, by_task);
    bed->nodes[FIRST_SELLER].behind_nat = true;
    testbed_start(bed);
    seconds_to_run(bed, BUYER, tasks_of(40, 2 * SECOND_US));
    uint32_t before = copies(bed);
    for (uint32_t i = 0; i < bed->count; i++) {
        node_stop(&bed->nodes[i], NODE_CRASHED);
        node_start(&bed->nodes[i]);
    }
    testbed_wait(bed, MINUTE_US);
    assert_true(seconds_to_run(bed, KEEPER, tasks_of(40, 2 * SECOND_US)) < 24);
    assert_in_range(copies(bed) - before, 0, 3);
}

static void test_jobs_that_run_together_share_their_files(void **state) {
    struct testbed *bed = market(state, 4, by_task);
    testbed_start(bed);
    testbed_submit(bed, BUYER, BUYER, tasks_of(40, 2 * SECOND_US));
    assert_true(seconds_to_run(bed, BUYER, tasks_of(40, 2 * SECOND_US)) < 45);
    assert_in_range(copies(bed), 40, 48);
}

static void fail_run(struct testbed *bed, struct node *node, const struct run_request *request,
                     struct run_plan *plan) {
    (void)bed, (void)node, (void)request;
    plan->code = 1;
}

/* With the network, a failure is not checked by a second seller. */
static void test_retried_tasks_go_back_to_their_files(void **state) {
    struct testbed *bed = market(state, 4, by_task);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].settings.seller.allow_network = true;
    testbed_start(bed);
    struct terms terms = tasks_of(40, 2 * SECOND_US);
    terms.network = true;
    bed->adjust_run = fail_run;
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_FAILED);
    uint32_t before = copies(bed);
    bed->adjust_run = NULL;
    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    assert_ends(bed, 25 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    assert_in_range(copies(bed) - before, 0, 3);
}

static void test_runs_follow_each_other_while_the_next_input_is_fetched(void **state) {
    struct testbed *bed = market(state, 1, by_task);
    testbed_start(bed);
    assert_true(seconds_to_run(bed, BUYER, tasks_of(20, 5 * FETCH_US / 4)) < 25 + 1.5);
}

static void test_inputs_are_fetched_near_the_end_of_long_runs(void **state) {
    struct testbed *bed = market(state, 1, by_task);
    testbed_start(bed);
    struct id job = testbed_submit(bed, BUYER, BUYER, tasks_of(6, HOUR_US));
    testbed_wait(bed, 59 * MINUTE_US);
    assert_int_equal(copies(bed), 1);
    testbed_wait(bed, 5 * HOUR_US + MINUTE_US + 2 * FETCH_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_SUCCEEDED);
}

static void overrun_task_0(struct testbed *bed, struct node *node,
                           const struct run_request *request, struct run_plan *plan) {
    (void)bed, (void)node;
    if (request->task == 0 && request->call->terms.task_count == 2)
        plan->length_us = 10 * MINUTE_US;
}

/* The first seller runs task 0 for far longer than expected, and holds task 1 behind it. */
static struct id hold_behind_a_long_run(struct testbed *bed) {
    bed->adjust_run = overrun_task_0;
    testbed_start(bed);
    for (uint32_t i = FIRST_SELLER + 1; i < bed->count; i++)
        node_stop(&bed->nodes[i], NODE_OFF);
    struct id job = testbed_submit(bed, BUYER, BUYER, tasks_of(2, SECOND_US));
    testbed_wait(bed, 5 * MINUTE_US);
    assert_int_equal(copies(bed), 2);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_RUNNING), 2);
    return job;
}

static void test_a_seller_that_joins_gets_the_task_that_waits_behind_a_long_run(void **state) {
    struct testbed *bed = market(state, 2, by_task);
    struct id job = hold_behind_a_long_run(bed);
    node_start(&bed->nodes[FIRST_SELLER + 1]);
    assert_within(bed, 5 * SECOND_US, testbed_progress(bed, BUYER, &job).succeeded == 1);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_RETURNED), 1);
}

static void send_unless_release(void *context, link_id link, struct bytes encoded) {
    struct message message;
    if (!message_decode(encoded, &message) || message.type != MESSAGE_RELEASE)
        links_send(context, link, encoded);
}

static void test_a_recall_that_gets_no_answer_delays_its_task_by_seconds(void **state) {
    struct testbed *bed = market(state, 2, by_task);
    struct id job = hold_behind_a_long_run(bed);
    bed->testnet->driver.market.send = send_unless_release;
    node_start(&bed->nodes[FIRST_SELLER + 1]);
    assert_within(bed, 25 * SECOND_US, testbed_progress(bed, BUYER, &job).succeeded == 1);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_RETURNED), 0);
}

static void test_a_task_fetched_early_gives_way_to_another_buyer(void **state) {
    struct testbed *bed = market(state, 1, by_task);
    bed->members[BUYER].settings.keeper.keep_for_others = true;
    struct id job = hold_behind_a_long_run(bed);
    struct id other = testbed_submit(bed, OTHER_BUYER, BUYER, (struct terms){0});
    assert_ends(bed, HOUR_US, OTHER_BUYER, other, JOB_SUCCEEDED);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_true(testbed_progress(bed, OTHER_BUYER, &other).ended_wall_us <
                testbed_progress(bed, BUYER, &job).ended_wall_us);
}

static void test_the_last_task_of_a_job_is_not_left_behind_for_a_later_job(void **state) {
    struct testbed *bed = market(state, 2, by_task);
    struct id job = hold_behind_a_long_run(bed);
    testbed_submit(bed, BUYER, BUYER, tasks_of(200, SECOND_US));
    node_start(&bed->nodes[FIRST_SELLER + 1]);
    assert_within(bed, 20 * SECOND_US, testbed_progress(bed, BUYER, &job).succeeded == 1);
}

static void check_takes_turns(struct testbed *bed, struct terms other) {
    testbed_start(bed);
    testbed_submit(bed, BUYER, BUYER, tasks_of(100, 2 * MINUTE_US));
    testbed_wait(bed, 9 * MINUTE_US);
    other.task_count = 3;
    other.estimate_us = 2 * MINUTE_US;
    struct id job = testbed_submit(bed, BUYER, BUYER, other);
    assert_ends(bed, 17 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_prefetching_takes_turns_with_a_job_of_the_same_kind(void **state) {
    check_takes_turns(market(state, 1, by_task), (struct terms){0});
}

static void test_prefetching_takes_turns_with_a_job_of_another_kind(void **state) {
    check_takes_turns(market(state, 1, by_task), (struct terms){.retries = 1, .mac = 2});
}

static size_t by_job(const struct call *call, uint32_t task, struct task_input *inputs) {
    (void)task;
    return file_and_script(call->terms.name[0], inputs);
}

static void test_a_queue_of_one_task_jobs_is_prefetched(void **state) {
    struct testbed *bed = market(state, 1, by_job);
    testbed_start(bed);
    struct terms terms = tasks_of(1, 2 * FETCH_US);
    for (terms.name[0] = 'a'; terms.name[0] < 'a' + 19; terms.name[0]++)
        testbed_submit(bed, BUYER, BUYER, terms);
    assert_true(seconds_to_run(bed, BUYER, terms) < 40 + 3);
}

static size_t list_every_file(void *context, const struct public_key *buyer, uint8_t *keys,
                              size_t capacity) {
    const struct node *node = context;
    return virtual_list_cached(&node->testnet->nodes[FIRST_SELLER], buyer, keys, capacity);
}

static void test_false_claims_cost_only_transfers(void **state) {
    struct testbed *bed = market(state, 4, by_task);
    testbed_start(bed);
    for (uint32_t i = FIRST_SELLER + 1; i < bed->count; i++)
        testbed_set_presence(bed, i, (struct presence){.paused = true});
    seconds_to_run(bed, BUYER, tasks_of(40, 2 * SECOND_US));
    for (uint32_t i = FIRST_SELLER + 1; i < bed->count; i++)
        testbed_set_presence(bed, i, (struct presence){0});
    bed->testnet->driver.market.list_cached = list_every_file;
    assert_true(seconds_to_run(bed, BUYER, tasks_of(40, 2 * SECOND_US)) < 24);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_sweep_by_file_sends_each_file_to_one_seller),
        STORY(test_a_sweep_by_parameter_sends_each_file_to_one_seller),
        STORY(test_no_slot_idles_when_the_tasks_left_are_held_elsewhere),
        STORY(test_a_quorum_sends_each_file_to_about_two_sellers),
        STORY(test_a_later_job_follows_the_caches_to_another_keeper_after_restarts),
        STORY(test_jobs_that_run_together_share_their_files),
        STORY(test_retried_tasks_go_back_to_their_files),
        STORY(test_runs_follow_each_other_while_the_next_input_is_fetched),
        STORY(test_inputs_are_fetched_near_the_end_of_long_runs),
        STORY(test_a_seller_that_joins_gets_the_task_that_waits_behind_a_long_run),
        STORY(test_a_recall_that_gets_no_answer_delays_its_task_by_seconds),
        STORY(test_a_task_fetched_early_gives_way_to_another_buyer),
        STORY(test_the_last_task_of_a_job_is_not_left_behind_for_a_later_job),
        STORY(test_prefetching_takes_turns_with_a_job_of_the_same_kind),
        STORY(test_prefetching_takes_turns_with_a_job_of_another_kind),
        STORY(test_a_queue_of_one_task_jobs_is_prefetched),
        STORY(test_false_claims_cost_only_transfers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
