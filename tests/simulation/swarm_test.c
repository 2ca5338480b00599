/* One input's way to many sellers, on links of 1 MB a second. A copy takes 4 s. */
#include "tests/simulation/story.h"

enum { SELLERS = 12, INPUT_BYTES = 4000000 };
#define COPY_US (4 * SECOND_US)

static struct testbed *market_of(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, SELLERS);
    bed->latency_us = MILLISECOND_US;
    for (uint32_t i = 0; i < bed->count; i++)
        bed->nodes[i].bytes_per_s = 1e6;
    return bed;
}

static struct id fan_out(struct testbed *bed) {
    testbed_start(bed);
    return testbed_submit(bed, BUYER, BUYER,
                          (struct terms){.task_count = SELLERS,
                                         .package_bytes = INPUT_BYTES,
                                         .estimate_us = HOUR_US});
}

static double copies(const struct testbed *bed, enum traffic_kind kind) {
    return bed->moved_bytes[kind] / INPUT_BYTES;
}

static void test_a_fan_out_takes_little_more_than_one_copy(void **state) {
    struct testbed *bed = market_of(state);
    fan_out(bed);
    assert_within(bed, 2 * COPY_US, testbed_started(bed) == SELLERS);
    assert_true(copies(bed, TRAFFIC_FROM_KEEPER) < 2);
}

static void test_sellers_behind_nat_take_part(void **state) {
    struct testbed *bed = market_of(state);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i += 2)
        bed->nodes[i].behind_nat = true;
    fan_out(bed);
    assert_within(bed, 3 * COPY_US, testbed_started(bed) == SELLERS);
    assert_true(copies(bed, TRAFFIC_FROM_KEEPER) < 3);
}

static void test_sources_that_lie_stall_or_vanish_do_not_hold_up_the_rest(void **state) {
    struct testbed *bed = market_of(state);
    bed->members[FIRST_SELLER].serving = SERVES_WRONG;
    bed->members[FIRST_SELLER + 1].serving = SERVES_NOTHING;
    fan_out(bed);
    assert_within(bed, COPY_US, copies(bed, TRAFFIC_FROM_KEEPER) > 0.5);
    node_stop(&bed->nodes[FIRST_SELLER + 2], NODE_CRASHED);
    node_stop(&bed->nodes[FIRST_SELLER + 3], NODE_OFF);
    assert_within(bed, 4 * COPY_US, testbed_started(bed) == SELLERS - 2);
}

static void test_with_no_uploads_the_keeper_serves_all(void **state) {
    struct testbed *bed = market_of(state);
    for (uint32_t i = 0; i < bed->count; i++)
        bed->members[i].settings.swarm.uploads = false;
    fan_out(bed);
    assert_within(bed, (SELLERS + 1) * COPY_US, testbed_started(bed) == SELLERS);
    assert_true(copies(bed, TRAFFIC_BETWEEN_SELLERS) == 0);
    assert_true(fabs(copies(bed, TRAFFIC_FROM_KEEPER) - SELLERS) < 1e-6);
}

static size_t input_from_url(const struct call *call, uint32_t task, struct task_input *inputs) {
    (void)task;
    inputs[0] = (struct task_input){{call->terms.package, INPUT_BYTES}, .from_url = true};
    return 1;
}

static void test_a_url_with_a_hash_is_downloaded_once(void **state) {
    struct testbed *bed = market_of(state);
    bed->inputs_of = input_from_url;
    fan_out(bed);
    assert_within(bed, 5 * COPY_US, testbed_started(bed) == SELLERS);
    assert_int_equal(bed->url_downloads, 1);
}

static size_t inputs_from_urls(const struct call *call, uint32_t task, struct task_input *inputs) {
    for (int i = 0; i < 2; i++) {
        input_from_url(call, task, &inputs[i]);
        inputs[i].blob.id.bytes[0] += i;
    }
    return 2;
}

static void test_a_blob_waits_for_its_turn_at_a_slow_partner(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    for (uint32_t i = 0; i < bed->count; i++)
        bed->nodes[i].bytes_per_s = 2e5;
    bed->inputs_of = inputs_from_urls;
    fan_out(bed);
    assert_within(bed, 5 * MINUTE_US, testbed_started(bed) == 2);
    assert_int_equal(bed->url_downloads, 2);
}

static void test_a_liar_that_downloads_a_url_does_not_stop_the_rest(void **state) {
    struct testbed *bed = market_of(state);
    bed->inputs_of = input_from_url;
    fan_out(bed);
    assert_within(bed, 2 * COPY_US, bed->url_downloads == 1);
    for (uint32_t i = 0; i < bed->count; i++)
        if (bed->members[i].started > 0)
            bed->members[i].serving = SERVES_WRONG;
    assert_within(bed, 10 * COPY_US, testbed_started(bed) == SELLERS);
}

static void test_the_right_to_read_ends_with_the_seat(void **state) {
    struct testbed *bed = market_of(state);
    bed->nodes[FIRST_SELLER].bytes_per_s = 1e5;
    struct id job = fan_out(bed);
    assert_within(bed, MINUTE_US, testbed_started(bed) == SELLERS - 1);
    assert_true(input_audit_probe(bed->input_audit) > 0);
    /* A seller that is asleep says nothing, so only the keeper can tell the others. */
    node_sleep(&bed->nodes[FIRST_SELLER]);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    assert_within(bed, 3 * SECOND_US, input_audit_probe(bed->input_audit) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_fan_out_takes_little_more_than_one_copy),
        STORY(test_sellers_behind_nat_take_part),
        STORY(test_sources_that_lie_stall_or_vanish_do_not_hold_up_the_rest),
        STORY(test_with_no_uploads_the_keeper_serves_all),
        STORY(test_a_url_with_a_hash_is_downloaded_once),
        STORY(test_a_blob_waits_for_its_turn_at_a_slow_partner),
        STORY(test_a_liar_that_downloads_a_url_does_not_stop_the_rest),
        STORY(test_the_right_to_read_ends_with_the_seat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
