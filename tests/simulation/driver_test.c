/* What the other tests take for granted of the virtual driver. */
#include "tests/simulation/story.h"

static void test_a_crash_loses_exactly_what_was_not_committed(void **state) {
    struct testbed *bed = story_started(state, 0);
    struct node *buyer = &bed->nodes[BUYER];
    buyer->commit_us = SECOND_US;
    struct id kept = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    testbed_wait(bed, 3 * SECOND_US);
    struct id lost = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    testbed_wait(bed, SECOND_US / 2);
    node_stop(buyer, NODE_CRASHED);
    node_start(buyer);
    testbed_set_slots(bed, BUYER, 1);
    peer_on_settings_changed(node_enter(buyer));
    node_leave(buyer);
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_progress(bed, BUYER, &kept).state, JOB_SUCCEEDED);
    assert_null(audit_book(bed->audit, buyer, &lost));
}

static void test_a_stand_in_signature_fits_one_key_and_one_message(void **state) {
    struct testbed *bed = story_started(state, 0);
    const struct crypto_driver *crypto = &bed->testnet->driver.crypto;
    struct node *signer = &bed->nodes[BUYER];
    const struct public_key *key = &node_contact(signer)->key;
    uint8_t text[100] = {SIGNED_CALL};
    struct bytes message = {text, sizeof text};
    struct signature signature;
    crypto->sign(signer, message, &signature);
    assert_true(crypto->verify(NULL, key, message, &signature));
    assert_false(crypto->verify(NULL, &node_contact(bed->nodes)->key, message, &signature));
    assert_false(crypto->verify(NULL, key, (struct bytes){text, sizeof text - 1}, &signature));
    for (size_t bit = 0; bit < 8 * sizeof text; bit++) {
        text[bit / 8] ^= 1 << bit % 8;
        assert_false(crypto->verify(NULL, key, message, &signature));
        text[bit / 8] ^= 1 << bit % 8;
    }
}

static void test_a_nat_lets_only_answers_in(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->nodes[BUYER].behind_nat = true;
    testbed_start(bed);
    assert_int_equal(dht_reach(peer_dht(bed->nodes[BUYER].peer)), DHT_UNREACHABLE);
    assert_int_equal(dht_reach(peer_dht(bed->nodes[OTHER_BUYER].peer)), DHT_REACHABLE);
    testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    testbed_wait(bed, 10 * MINUTE_US);
    assert_int_equal(testbed_started(bed), 0);
}

static void test_files_take_their_time_on_a_shared_uplink(void **state) {
    struct testbed *bed = story_started(state, 2);
    bed->nodes[BUYER].bytes_per_s = 1e6;
    for (int job = 0; job < 2; job++)
        testbed_submit(bed, BUYER, BUYER,
                       (struct terms){.package_bytes = 1e7, .estimate_us = HOUR_US});
    testbed_wait(bed, 19 * SECOND_US);
    assert_int_equal(testbed_started(bed), 0);
    testbed_wait(bed, 2 * SECOND_US);
    assert_int_equal(testbed_started(bed), 2);
}

static uint64_t trace_of(uint64_t seed) {
    struct testbed *bed = testbed_new(MODE_ADAPTIVE, 5, seed);
    bed->testnet->faults =
        (struct network_faults){.loss = 0.1, .duplication = 0.1, .jitter_us = 50000};
    testbed_start(bed);
    testbed_submit(bed, BUYER, KEEPER, (struct terms){.task_count = 20, .mac = 2});
    testbed_wait(bed, HOUR_US);
    uint64_t trace = bed->trace;
    testbed_free(bed);
    return trace;
}

static void test_the_seed_decides_the_trace(void **state) {
    story_market(state, MODE_ADAPTIVE, 0);
    assert_int_equal(trace_of(1), trace_of(1));
    assert_int_not_equal(trace_of(1), trace_of(2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_crash_loses_exactly_what_was_not_committed),
        STORY(test_a_stand_in_signature_fits_one_key_and_one_message),
        STORY(test_a_nat_lets_only_answers_in),
        STORY(test_files_take_their_time_on_a_shared_uplink),
        STORY(test_the_seed_decides_the_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
