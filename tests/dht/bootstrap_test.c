/* Who is in whose routing table, as peers come, go, move and hide. */
#include "dht/address_checks.h"
#include "dht/distance.h"
#include "dht/internal.h"
#include "tests/dht/harness.h"

struct search {
    const struct test_node *sought;
    struct dht_contact_view view;
    bool found;
};

static void match(void *owner, const struct dht_contact_view *view) {
    struct search *search = owner;
    if (id_equal(&view->contact.id, &search->sought->contact.id))
        *search = (struct search){search->sought, *view, true};
}

static struct search search_for(const struct test_node *node, const struct test_node *sought) {
    struct search search = {.sought = sought};
    dht_visit_contacts(node->dht, match, &search);
    return search;
}

static bool knows(const struct test_node *node, const struct test_node *other) {
    struct search search = search_for(node, other);
    return search.found && !search.view.failing &&
           address_equal(&search.view.contact.address, &other->contact.address);
}

static void assert_all_know_each_other(struct network *network) {
    for (size_t i = 0; i < network->nodes->len; i++)
        for (size_t j = 0; j < network->nodes->len; j++)
            if (i != j && node_at(network, i)->dht && node_at(network, j)->dht &&
                !knows(node_at(network, i), node_at(network, j)))
                fail_msg("node %zu does not know node %zu", i, j);
}

static void test_two_peers_learn_their_address_reach_and_distance(void **state) {
    struct network *network = *state;
    struct test_node *founder = network_add(network, NULL), *joiner = network_add(network, founder);
    assert_true(dht_joined(founder->dht));
    assert_false(dht_joined(joiner->dht));
    network_run(network, 200 * MILLISECOND_US);
    assert_all_know_each_other(network);
    for (size_t i = 0; i < 2; i++) {
        const struct test_node *node = node_at(network, i);
        struct address address = dht_own_address(node->dht);
        assert_true(dht_joined(node->dht));
        assert_true(address_equal(&address, &node->contact.address));
        assert_int_equal(dht_reach(node->dht), DHT_REACHABLE);
    }
    assert_int_equal(search_for(joiner, founder).view.round_trip_us, 20 * MILLISECOND_US);
}

static void test_crossed_greetings_leave_one_contact_each(void **state) {
    struct network *network = *state;
    struct test_node *a = network_add(network, NULL), *b = network_add(network, a);
    dht_add_seed(a->dht, &b->contact.key, &b->contact.address);
    network_run(network, MINUTE_US);
    assert_all_know_each_other(network);
    assert_int_equal(dht_contact_count(a->dht) + dht_contact_count(b->dht), 2);
    assert_in_range(a->messages, 1, 60);
}

static void test_unreachable_peers_use_the_dht_and_stay_out_of_it(void **state) {
    struct network *network = *state;
    network_grow(network, 20, 0);
    struct test_node *hidden = network_add_behind_nat(network, node_at(network, 0));
    network_run(network, HOUR_US);
    assert_int_equal(dht_reach(hidden->dht), DHT_UNREACHABLE);
    assert_true(dht_joined(hidden->dht));
    assert_true(lookup_is_exact(hidden, &hidden->contact.id));
    for (size_t i = 0; i < 20; i++)
        assert_false(search_for(node_at(network, i), hidden).found);

    hidden->machine->behind_nat = false;
    network_run(network, HOUR_US);
    assert_true(knows(network_nth_closest(network, &hidden->contact.id, 1), hidden));
}

static void on_found(void *owner, const struct id *id, const struct contact *contact) {
    (void)id;
    struct search *search = owner;
    search->found = true;
    if (contact)
        search->view.contact = *contact;
}

static bool finds(struct test_node *node, const struct test_node *sought) {
    struct search search = {0};
    dht_find_peer(node->dht, &sought->contact.id, on_found, &search);
    network_await(node->network, &search.found, MINUTE_US);
    return address_equal(&search.view.contact.address, &sought->contact.address);
}

static void test_a_peer_is_found_at_its_new_address(void **state) {
    struct network *network = *state;
    network_grow(network, 60, 0);
    struct test_node *mover = node_at(network, 30);
    test_node_move(mover);
    assert_true(finds(mover, node_at(network, 1)));
    assert_true(lookup_is_exact(mover, &node_at(network, 2)->contact.id));
    network_run(network, 15 * SECOND_US);
    struct address address = dht_own_address(mover->dht);
    assert_true(address_equal(&address, &mover->contact.address));
    for (size_t i = 0; i < 20; i++)
        assert_true(finds(node_at(network, i), mover));
    test_node_stop(mover);
    assert_false(finds(node_at(network, 0), mover));
}

static void test_a_peer_rejoins_after_any_outage_with_its_inviter_gone(void **state) {
    struct network *network = *state;
    network_grow(network, 6, 0);
    test_node_stop(node_at(network, 0));
    static const int64_t outages_us[] = {HOUR_US, 10 * DAY_US};
    for (size_t i = 0; i < G_N_ELEMENTS(outages_us); i++) {
        node_at(network, 5)->machine->island = 1;
        network_run(network, outages_us[i]);
        assert_false(dht_joined(node_at(network, 5)->dht));
        node_at(network, 5)->machine->island = 0;
        network_run(network, 30 * SECOND_US);
        assert_all_know_each_other(network);
    }
}

static void test_a_partition_heals(void **state) {
    struct network *network = *state;
    network_grow(network, 60, 0);
    for (size_t i = 0; i < 60; i++)
        node_at(network, i)->machine->island = i % 2;
    network_run(network, 3 * HOUR_US);
    for (size_t i = 0; i < 60; i++)
        node_at(network, i)->machine->island = 0;
    network_run(network, 5 * MINUTE_US);
    for (size_t i = 0; i < 60; i++) {
        struct id target = network_random_id(network);
        assert_true(lookup_is_exact(node_at(network, i), &target));
    }
}

/* As after a restart from a list of known peers that was cut short, or is mostly out of date. */
static void test_one_good_seed_among_many_is_enough(void **state) {
    struct network *network = *state;
    network_grow(network, 5, 0);
    struct test_node *node = network_add(network, NULL);
    for (size_t i = 0; i < 100; i++) {
        struct contact gone = network_invent_contact(network, network_random_id(network));
        dht_add_seed(node->dht, &gone.key, &gone.address);
    }
    const struct contact *good = &node_at(network, 3)->contact;
    dht_add_seed(node->dht, &good->key, &(struct address){0});
    dht_add_seed(node->dht, &node->contact.key, &node->contact.address);
    dht_add_seed(node->dht, &good->key, &good->address);
    network_run(network, 3 * SECOND_US);
    assert_all_know_each_other(network);
}

/* A node in the first bucket of node 0, at an address in 10.0.`range`.0/24, that greets only it. */
static struct test_node *add_to_first_bucket(struct network *network, uint8_t range) {
    struct test_node *node = NULL;
    do {
        node = network_add(network, NULL);
    } while (shared_bits(&node->contact.id, &node_at(network, 0)->contact.id) != 0);
    test_node_set_ip(node, (uint8_t[]){10, 0, range, 1});
    test_node_inject(node, node_at(network, 0), (struct datagram){.reach = DHT_REACHABLE});
    network_run(network, SECOND_US);
    return node;
}

static void test_a_full_bucket_keeps_those_who_answer_and_replaces_those_who_do_not(void **state) {
    struct network *network = *state;
    network->settings.dht.k = 2;
    struct test_node *node = network_add(network, NULL);
    struct test_node *oldest = add_to_first_bucket(network, 1),
                     *old = add_to_first_bucket(network, 2);
    network_run(network, HOUR_US);
    struct test_node *replacement = add_to_first_bucket(network, 3);
    assert_true(knows(node, oldest) && knows(node, old) && !knows(node, replacement));
    test_node_stop(oldest);
    network_run(network, HOUR_US);
    assert_true(!search_for(node, oldest).found && knows(node, old) && knows(node, replacement));
}

static void test_one_address_range_fills_a_bucket_but_cannot_keep_it(void **state) {
    struct network *network = *state;
    struct test_node *node = network_add(network, NULL);
    for (size_t i = 0; i < K; i++)
        assert_true(knows(node, add_to_first_bucket(network, 0)));
    for (int range = 1; range <= K; range++)
        assert_int_equal(knows(node, add_to_first_bucket(network, range)), range <= K / 2);
}

static void test_only_one_machines_addresses_are_credible(void **state) {
    (void)state;
    const struct address remote = {{[10] = 0xff, 0xff, 192, 0, 2, 1}, 1};
    const struct address local = {{[15] = 1}, 1};
    static const struct {
        const char *name;
        struct address address;
        bool from_remote, from_local;
    } cases[] = {
        {"IPv4", {{[10] = 0xff, 0xff, 192, 0, 2, 7}, 4690}, true, true},
        {"IPv6", {{0x20, 0x01, 0x0d, 0xb8, [15] = 7}, 4690}, true, true},
        {"no port", {{[10] = 0xff, 0xff, 192, 0, 2, 7}, 0}, false, false},
        {"IPv4 loopback", {{[10] = 0xff, 0xff, 127, 0, 0, 2}, 4690}, false, true},
        {"IPv6 loopback", {{[15] = 1}, 4690}, false, true},
        {"IPv4 any", {{[10] = 0xff, 0xff}, 4690}, false, false},
        {"IPv6 any", {{0}, 4690}, false, false},
        {"broadcast", {{[10] = 0xff, 0xff, 255, 255, 255, 255}, 4690}, false, false},
        {"IPv6 multicast", {{0xff, 0x02, [15] = 1}, 4690}, false, false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (address_is_credible(&cases[i].address, &remote) != cases[i].from_remote ||
            address_is_credible(&cases[i].address, &local) != cases[i].from_local)
            fail_msg("%s", cases[i].name);
}

static void on_note(void *owner, const struct contact *from, struct bytes note) {
    struct search *search = owner;
    assert_true(id_equal(&from->id, &search->sought->contact.id));
    assert_memory_equal(note.data, "hello", note.size);
    search->found = true;
}

static void test_a_note_arrives(void **state) {
    struct test_node *from = network_add(*state, NULL), *to = network_add(*state, NULL);
    struct search search = {.sought = from};
    dht_set_note_handler(to->dht, on_note, &search);
    dht_send_note(from->dht, &to->contact, (struct bytes){(const uint8_t *)"hello", 5});
    network_await(*state, &search.found, SECOND_US);
}

static void test_strangers_on_a_congested_path_go_quiet_and_meet(void **state) {
    struct network *network = *state;
    network_build(network, 2);
    struct test_node *a = node_at(network, 0), *b = node_at(network, 1);
    routing_remove(&a->dht->node.table, &b->contact.id);
    routing_remove(&b->dht->node.table, &a->contact.id);
    a->machine->bytes_per_s = b->machine->bytes_per_s = 1e3;
    a->machine->packets_free_us = network->events.now_us + MINUTE_US;
    for (int i = 0; i < 200; i++)
        test_node_inject(b, a, (struct datagram){.type = DATAGRAM_PING, .reach = DHT_REACHABLE});
    network_run(network, 10 * MINUTE_US);
    a->messages = 0;
    network_run(network, MINUTE_US);
    assert_in_range(a->messages, 0, 20);
    assert_int_equal(dht_contact_count(a->dht) + dht_contact_count(b->dht), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        network_test(test_two_peers_learn_their_address_reach_and_distance),
        network_test(test_crossed_greetings_leave_one_contact_each),
        network_test(test_unreachable_peers_use_the_dht_and_stay_out_of_it),
        network_test(test_a_peer_is_found_at_its_new_address),
        network_test(test_a_peer_rejoins_after_any_outage_with_its_inviter_gone),
        network_test(test_a_partition_heals),
        network_test(test_one_good_seed_among_many_is_enough),
        network_test(test_a_full_bucket_keeps_those_who_answer_and_replaces_those_who_do_not),
        network_test(test_one_address_range_fills_a_bucket_but_cannot_keep_it),
        cmocka_unit_test(test_only_one_machines_addresses_are_credible),
        network_test(test_a_note_arrives),
        network_test(test_strangers_on_a_congested_path_go_quiet_and_meet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
