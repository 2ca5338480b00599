/* Arrays whose tasks each have an input of their own, on links that may be too slow for them. */
#include "tests/simulation/story.h"

enum { SELLERS = 12, INPUT_BYTES = 2000000, LINK_BYTES_PER_S = INPUT_BYTES };
#define FETCH_US SECOND_US

static size_t own_input(const struct call *call, uint32_t task, struct task_input *inputs) {
    uint64_t size = call->terms.package_bytes / call->terms.task_count;
    inputs[0] = (struct task_input){.blob = {call->id, size}};
    inputs[0].blob.id.bytes[0] += task;
    return 1;
}

static struct testbed *market(void **state, double keeper_bytes_per_s, double seller_bytes_per_s) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, SELLERS);
    bed->inputs_of = own_input;
    for (uint32_t i = 0; i < bed->count; i++)
        bed->nodes[i].bytes_per_s = i < FIRST_SELLER ? keeper_bytes_per_s : seller_bytes_per_s;
    testbed_start(bed);
    return bed;
}

static struct id submit(struct testbed *bed, uint32_t tasks, uint64_t input_bytes) {
    struct terms terms = {.task_count = tasks,
                          .award_count = 1,
                          .estimate_us = MINUTE_US,
                          .package_bytes = tasks * input_bytes};
    terms_set_auto_mac(&terms);
    return testbed_submit(bed, BUYER, BUYER, terms);
}

static void run_array(struct testbed *bed, uint32_t tasks) {
    struct id job = submit(bed, tasks, INPUT_BYTES);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
}

static void assert_start_within(struct testbed *bed, uint32_t tasks, int64_t limit_us) {
    uint32_t before = testbed_started(bed);
    assert_within(bed, limit_us, testbed_started(bed) >= before + tasks);
}

static void test_a_full_link_sends_inputs_in_turn_and_stays_busy(void **state) {
    struct testbed *bed = market(state, LINK_BYTES_PER_S, INFINITY);
    run_array(bed, SELLERS);
    uint32_t before = testbed_started(bed);
    submit(bed, SELLERS, INPUT_BYTES);
    assert_start_within(bed, 4, 6 * FETCH_US);
    assert_within(bed, 9 * FETCH_US, testbed_started(bed) == before + SELLERS);
}

/* The keeper cannot yet know that it is the sellers' links that are slow. */
static void test_the_first_large_inputs_are_not_held_back(void **state) {
    struct testbed *bed = market(state, INFINITY, LINK_BYTES_PER_S);
    submit(bed, SELLERS, 10 * INPUT_BYTES);
    assert_start_within(bed, SELLERS, 13 * FETCH_US);
}

static void test_slow_sellers_are_not_taken_for_a_full_link(void **state) {
    struct testbed *bed = market(state, INFINITY, LINK_BYTES_PER_S);
    run_array(bed, 2);
    submit(bed, SELLERS, INPUT_BYTES);
    assert_start_within(bed, SELLERS, 5 * FETCH_US);
}

static void test_a_link_that_has_become_faster_is_filled(void **state) {
    struct testbed *bed = market(state, LINK_BYTES_PER_S, INFINITY);
    run_array(bed, SELLERS);
    bed->nodes[BUYER].bytes_per_s *= 20;
    submit(bed, SELLERS, INPUT_BYTES);
    assert_start_within(bed, SELLERS, 2 * FETCH_US);
}

static void test_a_seller_that_never_fetches_holds_up_nobody(void **state) {
    struct testbed *bed = market(state, LINK_BYTES_PER_S, INFINITY);
    run_array(bed, SELLERS);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i += 2)
        bed->nodes[i].bytes_per_s = 1;
    submit(bed, SELLERS, INPUT_BYTES);
    assert_start_within(bed, SELLERS / 2, (SELLERS + 3) * FETCH_US);
}

static void test_a_job_says_that_it_waits_for_the_link_and_a_small_one_passes(void **state) {
    struct testbed *bed = market(state, LINK_BYTES_PER_S, INFINITY);
    run_array(bed, SELLERS);
    submit(bed, 1, 20 * INPUT_BYTES);
    testbed_wait(bed, FETCH_US);
    struct id second = submit(bed, 1, 20 * INPUT_BYTES);
    assert_within(bed, FETCH_US, story_says(bed, &second, "link is busy"));
    submit(bed, 1, INPUT_BYTES / 10);
    assert_start_within(bed, 1, FETCH_US);
    assert_ends(bed, 2 * MINUTE_US, BUYER, second, JOB_SUCCEEDED);
}

static void test_a_distant_seller_gets_its_input_in_one_round_trip(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->inputs_of = own_input;
    bed->latency_us = 100 * MILLISECOND_US;
    for (uint32_t i = 0; i < bed->count; i++)
        bed->nodes[i].bytes_per_s = INFINITY;
    testbed_start(bed);
    run_array(bed, 1);
    submit(bed, 1, 8 * INPUT_BYTES);
    assert_start_within(bed, 1, 4 * bed->latency_us); /* The grant takes one latency. */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_full_link_sends_inputs_in_turn_and_stays_busy),
        STORY(test_the_first_large_inputs_are_not_held_back),
        STORY(test_slow_sellers_are_not_taken_for_a_full_link),
        STORY(test_a_link_that_has_become_faster_is_filled),
        STORY(test_a_seller_that_never_fetches_holds_up_nobody),
        STORY(test_a_job_says_that_it_waits_for_the_link_and_a_small_one_passes),
        STORY(test_a_distant_seller_gets_its_input_in_one_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
