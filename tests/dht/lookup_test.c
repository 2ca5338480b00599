#include "tests/dht/harness.h"

static struct test_node *random_running(struct network *network) {
    for (;;) {
        struct test_node *node =
            node_at(network, g_rand_int_range(network->random, 0, (int)network->nodes->len));
        if (node->dht)
            return node;
    }
}

struct trial {
    size_t exact;
    double mean_hops;
};

static struct trial try_lookups(struct network *network, size_t count) {
    struct trial trial = {0};
    uint64_t hops = 0, lookups = 0;
    for (size_t i = 0; i < count; i++) {
        struct test_node *node = random_running(network);
        struct id target = network_random_id(network);
        struct dht_counters before = *dht_counters(node->dht);
        trial.exact += lookup_is_exact(node, &target);
        hops += dht_counters(node->dht)->lookup_hops - before.lookup_hops;
        lookups += dht_counters(node->dht)->lookups - before.lookups;
    }
    trial.mean_hops = (double)hops / (double)lookups;
    return trial;
}

static void test_small_networks_match_brute_force(void **state) {
    for (size_t size = 1; size <= 20; size++) {
        network_grow(*state, 1, 0);
        if (try_lookups(*state, 20).exact != 20)
            fail_msg("a lookup among %zu peers was wrong", size);
    }
}

static void test_2000_joined_and_2000_filled_match_brute_force_alike(void **state) {
    network_grow(*state, 2000, 20 * MILLISECOND_US);
    struct trial joined = try_lookups(*state, 200);
    network_tear_down(state);
    network_set_up(state);
    network_build(*state, 2000);
    struct trial filled = try_lookups(*state, 200);
    print_message("hops: %.2f joined, %.2f filled\n", joined.mean_hops, filled.mean_hops);
    assert_int_equal(joined.exact, 200);
    assert_int_equal(filled.exact, 200);
    assert_float_equal(joined.mean_hops, filled.mean_hops, 0.6);
}

static void test_200_peers_start_at_once_on_loopback(void **state) {
    struct network *network = *state;
    network->loopback = true;
    network->latency_us = 50;
    network_grow(network, 200, 0);
    assert_int_equal(try_lookups(network, 100).exact, 100);
}

static void test_uneven_latency_and_loss_seldom_matter(void **state) {
    struct network *network = *state;
    network->testnet->faults.jitter_us = 150 * MILLISECOND_US;
    network_grow(network, 100, 100 * MILLISECOND_US);
    assert_int_equal(try_lookups(network, 100).exact, 100);
    network->testnet->faults.loss = 0.1;
    assert_in_range(try_lookups(network, 100).exact, 80, 100);
}

static void test_round_trips_of_seconds_are_learned(void **state) {
    struct network *network = *state;
    network->latency_us = 2 * SECOND_US;
    network_grow(network, 20, MINUTE_US);
    network_run(network, 5 * MINUTE_US);
    assert_int_equal(try_lookups(network, 20).exact, 20);
}

static void test_lookups_recover_after_half_leave(void **state) {
    struct network *network = *state;
    network_build(network, 400);
    for (size_t i = 0; i < 200; i++)
        test_node_stop(node_at(network, i));
    network_run(network, HOUR_US);
    assert_in_range(try_lookups(network, 100).exact, 97, 100);
}

static void test_a_lookup_ends_after_the_only_other_peer_has_left(void **state) {
    struct network *network = *state;
    network_grow(network, 2, 0);
    test_node_stop(node_at(network, 0));
    assert_int_equal(try_lookups(network, 3).exact, 3);
    assert_int_equal(dht_contact_count(node_at(network, 1)->dht), 0);
    assert_false(dht_joined(node_at(network, 1)->dht));
}

static void test_size_estimates_are_within_a_factor_of_two_for_most(void **state) {
    struct network *network = *state;
    network_build(network, 1000);
    size_t near = 0;
    for (size_t i = 0; i < 1000; i++) {
        uint64_t estimate = dht_size_estimate(node_at(network, i)->dht);
        near += estimate > 500 && estimate < 2000;
    }
    assert_in_range(near, 850, 1000);
}

/* Names invented peers right beside the target, and the true holders at a wrong address. */
static bool lie(struct test_node *liar, struct test_node *from, const struct datagram *request) {
    if (request->type != DATAGRAM_FIND_NODE && request->type != DATAGRAM_SEARCH)
        return request->type != DATAGRAM_STORE;
    uint8_t referrals[K * REFERRAL_BYTES];
    struct wire wire = wire_writer(referrals, sizeof referrals);
    for (size_t i = 0; i < K; i++) {
        struct id id = network_random_id(liar->network);
        memcpy(&id, &request->key, 8);
        struct contact contact = network_invent_contact(liar->network, id);
        if (liar->index % 2 == 1)
            contact.key = network_nth_closest(liar->network, &request->key, i)->contact.key;
        referral_wire(&wire, &contact);
    }
    test_node_inject(liar, from,
                     (struct datagram){.type = request->type + 1,
                                       .id = request->id,
                                       .payload = wire_so_far(&wire)});
    return false;
}

static void test_liars_cannot_hide_a_record(void **state) {
    struct network *network = *state;
    network_build(network, 200);
    for (size_t i = 0; i < 20; i++)
        node_at(network, i)->intercept = lie;
    for (size_t i = 0; i < 30; i++) {
        struct id key = node_at(network, i % 20)->contact.id; /* A liar is the closest holder. */
        key.bytes[ID_BYTES - 1] += 1 + i;
        put_text(node_at(network, 20 + i), &key, 1, "call", HOUR_US);
        assert_holds(node_at(network, 100 + i), &key, "call");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        network_test(test_small_networks_match_brute_force),
        network_test(test_2000_joined_and_2000_filled_match_brute_force_alike),
        network_test(test_200_peers_start_at_once_on_loopback),
        network_test(test_uneven_latency_and_loss_seldom_matter),
        network_test(test_round_trips_of_seconds_are_learned),
        network_test(test_lookups_recover_after_half_leave),
        network_test(test_a_lookup_ends_after_the_only_other_peer_has_left),
        network_test(test_size_estimates_are_within_a_factor_of_two_for_most),
        network_test(test_liars_cannot_hide_a_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
