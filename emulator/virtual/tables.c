#include "emulator/virtual/tables.h"

#include "emulator/virtual/network.h"

static int contact_order(const void *a, const void *b) {
    return id_order(&((const struct contact *)a)->id, &((const struct contact *)b)->id, NULL);
}

void node_invite(struct node *node, const struct node *inviter) {
    if (node != inviter)
        node->seeds[0] = inviter->self;
}

struct seed_sample {
    struct node *node;
    size_t seen;
};

/* Reservoir sampling, into the seeds after the inviter. */
static void sample_contact(void *owner, const struct dht_contact_view *view) {
    struct seed_sample *sample = owner;
    struct node *node = sample->node;
    if (view->only_watches)
        return;
    size_t place = ++sample->seen;
    if (place >= NODE_SEEDS)
        place = 1 + random_below(&node->random, sample->seen);
    if (place < NODE_SEEDS)
        node->seeds[place] = network_hold(&node->testnet->directory, &view->contact);
}

void tables_remember(struct node *node) {
    dht_visit_contacts(peer_dht(node->peer), sample_contact, &(struct seed_sample){.node = node});
}

void tables_seed(struct node *node) {
    for (size_t i = 0; i < NODE_SEEDS; i++) {
        if (node->seeds[i] == NO_CONTACT)
            continue;
        struct contact seed = node->testnet->directory.contacts[node->seeds[i]];
        dht_add_seed(peer_dht(node->peer), &seed.key, &seed.address);
    }
}

void testnet_build_tables(struct testnet *testnet) {
    g_autofree struct contact *everyone = g_new(struct contact, testnet->settings.node_count);
    size_t count = 0;
    for (uint32_t i = 0; i < testnet->settings.node_count; i++)
        if (testnet->nodes[i].state == NODE_UP && !testnet->nodes[i].behind_nat)
            everyone[count++] = *node_contact(&testnet->nodes[i]);
    qsort(everyone, count, sizeof *everyone, contact_order);

    /* In order of keys, neighbours search the same parts of `everyone`. */
    for (uint32_t i = 0; i < testnet->settings.node_count && count > 0; i++) {
        struct node *node = &testnet->nodes[testnet->by_key[i]];
        if (node->state != NODE_UP)
            continue;
        dht_fill(peer_dht(node_enter(node)), everyone, count);
        node_leave(node);
    }
}
