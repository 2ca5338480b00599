#include "tests/dht/harness.h"

enum { NODES_MAX = 10001 };

static int64_t latency_us(void *owner, uint32_t from, uint32_t to) {
    (void)from, (void)to;
    return ((struct network *)owner)->latency_us;
}

static void on_delivered(void *owner, uint32_t from, uint32_t to, struct bytes message,
                         bool on_link) {
    (void)from, (void)message, (void)on_link;
    node_at(owner, to)->messages++;
}

/* Counts a datagram, and returns whether its addressee's `intercept` lets it pass. */
static bool observe(const struct node *sender, const struct contact *contact,
                    struct bytes message) {
    struct network *network = sender->testnet->owner;
    struct test_node *from = node_at(network, sender->index);
    const struct node *addressee = testnet_node_with_key(sender->testnet, &contact->key);
    from->messages++;
    if (!addressee || !address_equal(&node_contact(addressee)->address, &contact->address))
        return true;
    struct test_node *to = node_at(network, addressee->index);
    to->bytes_received += message.size + ENVELOPE_BYTES;
    if (!to->intercept)
        return true;
    struct wire wire = wire_reader(message);
    struct datagram datagram = {0};
    datagram_wire(&wire, &datagram);
    return to->intercept(to, from, &datagram);
}

static const struct dht_driver *transport_of(const struct node *sender) {
    return &((struct network *)sender->testnet->owner)->transport;
}

static void send_observed(void *sender, const struct contact *to, struct bytes message) {
    if (observe(sender, to, message))
        transport_of(sender)->send(sender, to, message);
}

static void send_observed_from_other_port(void *sender, const struct contact *to,
                                          struct bytes message) {
    if (observe(sender, to, message))
        transport_of(sender)->send_from_other_port(sender, to, message);
}

void test_node_inject(struct test_node *from, const struct test_node *to,
                      struct datagram datagram) {
    uint8_t buffer[DHT_MESSAGE_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    datagram_wire(&wire, &datagram);
    assert_true(wire_complete(&wire));
    send_observed(from->machine, &to->contact, wire_so_far(&wire));
}

/* Outside this function, every running node is between node_enter and node_leave. */
static void run(struct network *network, const bool *flag, int64_t duration_us) {
    for (size_t i = 0; i < network->nodes->len; i++)
        if (node_at(network, i)->dht)
            node_leave(node_at(network, i)->machine);
    int64_t end_us = network->events.now_us + duration_us;
    while (!*flag && events_step(&network->events, end_us))
        continue;
    if (!*flag)
        events_run(&network->events, end_us);
    for (size_t i = 0; i < network->nodes->len; i++)
        if (node_at(network, i)->dht)
            node_enter(node_at(network, i)->machine);
}

void network_run(struct network *network, int64_t duration_us) {
    run(network, &(bool){false}, duration_us);
}

int64_t network_await(struct network *network, const bool *flag, int64_t limit_us) {
    int64_t start_us = network->events.now_us;
    run(network, flag, limit_us);
    if (!*flag)
        fail_msg("still waiting after %.3f s", (double)limit_us / SECOND_US);
    return network->events.now_us - start_us;
}

int network_set_up(void **state) {
    static const struct testnet_hooks hooks = {.latency_us = latency_us, .delivered = on_delivered};
    const char *text = g_getenv("SOUK_SEED");
    uint32_t seed = text ? g_ascii_strtoull(text, NULL, 10) : 3;
    struct network *network = *state = g_new0(struct network, 1);
    network->settings = peer_default_settings(MODE_ADAPTIVE);
    network->settings.dht.k = K;
    network->nodes = g_ptr_array_new_with_free_func(g_free);
    network->random = g_rand_new_with_seed(seed);
    network->latency_us = 10 * MILLISECOND_US;
    events_run(&network->events, HOUR_US);
    network->testnet = testnet_new(
        &network->events, &(struct testnet_settings){.node_count = NODES_MAX, .seed = seed}, &hooks,
        network);
    struct dht_driver *driver = &network->testnet->driver.dht;
    network->transport = *driver;
    driver->send = send_observed;
    driver->send_from_other_port = send_observed_from_other_port;
    return 0;
}

int network_tear_down(void **state) {
    struct network *network = *state;
    for (size_t i = 0; i < network->nodes->len; i++)
        test_node_stop(node_at(network, i));
    testnet_free(network->testnet);
    events_clear(&network->events);
    g_ptr_array_unref(network->nodes);
    g_rand_free(network->random);
    g_free(network);
    return 0;
}

struct id network_random_id(struct network *network) {
    struct id id;
    for (size_t i = 0; i < ID_BYTES; i++)
        id.bytes[i] = g_rand_int(network->random);
    return id;
}

/* The virtual driver's function from key to id is its own inverse. */
struct contact network_invent_contact(struct network *network, struct id id) {
    struct contact invented = {.id = id, .address = {{[10] = 0xff, 0xff, 10}, UINT16_MAX}};
    memcpy(invented.address.ip + 13, id.bytes + ID_BYTES - 3, 3);
    memcpy(&invented.key, &id, sizeof invented.key);
    network->testnet->driver.crypto.peer_id(NULL, &invented.key, &id);
    memcpy(&invented.key, &id, sizeof invented.key);
    return invented;
}

void test_node_start(struct test_node *node, const struct test_node *seed) {
    if (seed)
        node_invite(node->machine, seed->machine);
    node_start(node->machine);
    node->env = peer_env(node->machine->peer);
    node->dht = node->machine->dht;
}

void test_node_stop(struct test_node *node) {
    if (node->free_data)
        g_steal_pointer (&node->free_data)(node->data);
    node_stop(node->machine, NODE_OFF);
    node->env = NULL;
    node->dht = NULL;
}

void test_node_move(struct test_node *node) {
    node_change_address(node->machine);
    node->contact = *node_contact(node->machine);
}

void test_node_set_ip(struct test_node *node, const uint8_t ipv4[static 4]) {
    node_set_ip(node->machine, ipv4);
    node->contact = *node_contact(node->machine);
}

struct test_node *network_add(struct network *network, const struct test_node *seed) {
    assert_true(network->nodes->len < NODES_MAX);
    struct node *machine = &network->testnet->nodes[network->nodes->len];
    struct test_node *node = g_new(struct test_node, 1);
    *node = (struct test_node){.network = network,
                               .machine = machine,
                               .index = machine->index,
                               .contact = *node_contact(machine)};
    g_ptr_array_add(network->nodes, node);
    machine->settings = &network->settings;
    if (network->loopback)
        test_node_set_ip(node, (uint8_t[]){127, 0, 0, 1});
    test_node_start(node, seed);
    return node;
}

struct test_node *network_add_behind_nat(struct network *network, const struct test_node *seed) {
    struct test_node *node = network_add(network, seed);
    node->machine->behind_nat = true;
    return node;
}

void network_grow(struct network *network, size_t count, int64_t gap_us) {
    for (size_t i = 0; i < count; i++) {
        network_add(network, network->nodes->len > 0 ? node_at(network, 0) : NULL);
        if (gap_us > 0)
            network_run(network, gap_us);
    }
    network_run(network, MINUTE_US);
}

void network_build(struct network *network, size_t count) {
    assert_int_equal(network->nodes->len, 0);
    for (size_t i = 0; i < count; i++)
        network_add(network, NULL);
    testnet_build_tables(network->testnet);
}

static int node_order(const void *left, const void *right, void *target) {
    const struct test_node *a = *(struct test_node *const *)left,
                           *b = *(struct test_node *const *)right;
    for (size_t i = 0; i < ID_BYTES; i++) {
        uint8_t byte = ((const struct id *)target)->bytes[i];
        int difference = (a->contact.id.bytes[i] ^ byte) - (b->contact.id.bytes[i] ^ byte);
        if (difference != 0)
            return difference;
    }
    return 0;
}

GPtrArray *network_by_distance(const struct network *network, const struct id *target) {
    GPtrArray *nodes = g_ptr_array_new();
    for (size_t i = 0; i < network->nodes->len; i++)
        if (node_at(network, i)->dht && !node_at(network, i)->machine->behind_nat)
            g_ptr_array_add(nodes, node_at(network, i));
    g_ptr_array_sort_with_data(nodes, node_order, (void *)target);
    return nodes;
}

struct test_node *network_nth_closest(const struct network *network, const struct id *target,
                                      size_t n) {
    g_autoptr(GPtrArray) nodes = network_by_distance(network, target);
    return nodes->pdata[n];
}

struct op_outcome {
    bool done;
    size_t count;
    struct contact closest[K];
    GString *texts;
};

static void on_looked_up(void *owner, const struct contact *closest, size_t count) {
    struct op_outcome *outcome = owner;
    *outcome = (struct op_outcome){.done = true, .count = count};
    memcpy(outcome->closest, closest, count * sizeof *closest);
}

bool lookup_is_exact(struct test_node *node, const struct id *target) {
    struct op_outcome outcome = {0};
    dht_lookup(node->dht, target, on_looked_up, &outcome);
    network_await(node->network, &outcome.done, MINUTE_US);
    g_autoptr(GPtrArray) nodes = network_by_distance(node->network, target);
    bool exact = outcome.count == MIN(nodes->len, K);
    for (size_t i = 0; exact && i < outcome.count; i++)
        exact =
            id_equal(&outcome.closest[i].id, &((struct test_node *)nodes->pdata[i])->contact.id);
    return exact;
}

static void on_put(void *owner, size_t copies) {
    *(struct op_outcome *)owner = (struct op_outcome){.done = true, .count = copies};
}

size_t put_text(struct test_node *node, const struct id *key, uint64_t name, const char *text,
                int64_t life_us) {
    struct op_outcome outcome = {0};
    dht_put(node->dht, key, name, (struct bytes){(const uint8_t *)text, strlen(text)}, life_us,
            on_put, &outcome);
    network_await(node->network, &outcome.done, MINUTE_US);
    return outcome.count;
}

static void on_got(void *owner, const struct record *const *records, size_t count) {
    struct op_outcome *outcome = owner;
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(outcome->texts, "%s%.*s", i > 0 ? " " : "",
                               (int)records[i]->value.size, records[i]->value.data);
    outcome->done = true;
}

char *get_texts(struct test_node *node, const struct id *key) {
    struct op_outcome outcome = {.texts = g_string_new(NULL)};
    dht_get(node->dht, key, on_got, &outcome);
    network_await(node->network, &outcome.done, 3 * MINUTE_US);
    return g_string_free(outcome.texts, false);
}

void assert_holds(struct test_node *node, const struct id *key, const char *expected) {
    g_autofree char *texts = get_texts(node, key);
    assert_string_equal(texts, expected);
}
