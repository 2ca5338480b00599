#include "tests/dht/network.h"

#include "dht/metric.h"

#define NAT_MAPPING_US (30 * SECOND_US)

/* A datagram, or without `from` a node's deadline. */
struct event {
    int64_t at_us;
    uint64_t serial;
    struct node *to, *from;
    struct address source, destination;
    bool other_port;
    GBytes *message;
};

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

static uint64_t fake_random(void *context) {
    struct node *node = context;
    return mix(node->random_state += UINT64_C(0x9e3779b97f4a7c15));
}

static void fake_hash(void *context, struct bytes input, struct id *digest) {
    (void)context;
    uint64_t state = input.size, words[4];
    for (size_t i = 0; i < input.size; i++)
        state = (state ^ input.data[i]) * UINT64_C(0x100000001b3);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = mix(state + i);
    memcpy(digest, words, sizeof words);
}

static void fake_peer_id(void *context, const struct public_key *key, struct id *id) {
    (void)context;
    memcpy(id, key, sizeof *id);
}

static struct signature signature_by(const struct public_key *key, struct bytes message) {
    struct signature signature;
    struct id digest;
    fake_hash(NULL, message, &digest);
    memcpy(signature.bytes, &digest, sizeof digest);
    memcpy(signature.bytes + sizeof digest, key, sizeof *key);
    return signature;
}

static void fake_sign(void *context, struct bytes message, struct signature *signature) {
    const struct node *node = context;
    *signature = signature_by(&node->contact.key, message);
}

static bool fake_verify(void *context, const struct public_key *signer, struct bytes message,
                        const struct signature *signature) {
    (void)context;
    struct signature expected = signature_by(signer, message);
    return memcmp(&expected, signature, sizeof expected) == 0;
}

static const struct crypto_driver crypto = {fake_random, fake_hash, fake_peer_id, fake_sign,
                                            fake_verify};

static bool is_earlier(const struct event *a, const struct event *b) {
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->serial < b->serial;
}

static void push(struct network *network, struct event event) {
    event.serial = network->serial++;
    size_t at = network->events->len;
    struct event *heap = (struct event *)g_array_set_size(network->events, at + 1)->data;
    for (; at > 0 && is_earlier(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static struct event pop(struct network *network) {
    struct event *heap = (struct event *)network->events->data;
    size_t count = network->events->len - 1, at = 0;
    struct event first = heap[0], last = heap[count];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_earlier(&heap[child + 1], &heap[child]);
        if (!is_earlier(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    g_array_set_size(network->events, count);
    return first;
}

/* A node's port tells its index. */
static void transmit(struct node *from, const struct contact *to, struct bytes message,
                     bool other_port) {
    struct network *network = from->network;
    assert_in_range(message.size, 1, DHT_MESSAGE_BYTES_MAX);
    from->messages++;
    if (to->address.port == 0 || to->address.port > network->nodes->len)
        return;
    struct node *target = node_at(network, to->address.port - 1);
    if (from->nat && !other_port)
        g_hash_table_insert(from->nat, target, g_memdup2(&network->clock.now_us, sizeof(int64_t)));
    if (!public_key_equal(&to->key, &target->contact.key) || from->side != target->side ||
        (network->loss > 0 && g_rand_double(network->random) < network->loss))
        return;
    int64_t jitter_us =
        network->jitter_us > 0 ? g_rand_int_range(network->random, 0, network->jitter_us) : 0;
    push(network, (struct event){.at_us = network->clock.now_us + network->latency_us + jitter_us,
                                 .to = target,
                                 .from = from,
                                 .source = from->contact.address,
                                 .destination = to->address,
                                 .other_port = other_port,
                                 .message = g_bytes_new(message.data, message.size)});
}

static void send_datagram(void *context, const struct contact *to, struct bytes message) {
    transmit(context, to, message, false);
}

static void send_from_other_port(void *context, const struct contact *to, struct bytes message) {
    transmit(context, to, message, true);
}

static const struct dht_driver driver = {.send = send_datagram,
                                         .send_from_other_port = send_from_other_port};

void node_inject(struct node *from, const struct node *to, struct datagram datagram) {
    uint8_t buffer[DHT_MESSAGE_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    datagram_wire(&wire, &datagram);
    assert_true(wire_complete(&wire));
    transmit(from, &to->contact, wire_so_far(&wire), false);
}

static bool passes_nat(const struct event *event) {
    if (!event->to->nat)
        return true;
    const int64_t *sent_us = g_hash_table_lookup(event->to->nat, event->from);
    return !event->other_port && sent_us && event->at_us - *sent_us < NAT_MAPPING_US;
}

static void deliver(const struct event *event) {
    struct node *node = event->to;
    if (!address_equal(&event->destination, &node->contact.address) || !passes_nat(event))
        return;
    struct bytes message = {0};
    message.data = g_bytes_get_data(event->message, &message.size);
    node->messages++;
    node->bytes_received += message.size + ENVELOPE_BYTES;
    if (node->intercept) {
        struct wire wire = wire_reader(message);
        struct datagram datagram = {0};
        datagram_wire(&wire, &datagram);
        if (!node->intercept(node, event->from, &datagram))
            return;
    }
    struct contact from = event->from->contact;
    from.address = event->source;
    if (node->dht)
        dht_on_datagram(node->dht, &from, message);
}

static void schedule(struct node *node) {
    int64_t due_us = env_next_deadline(&node->env);
    if (due_us >= node->scheduled_us)
        return;
    node->scheduled_us = due_us;
    push(node->network, (struct event){.at_us = due_us, .to = node});
}

static void run(struct network *network, const bool *flag, int64_t duration_us) {
    int64_t end_us = network->clock.now_us + duration_us;
    for (size_t i = 0; i < network->nodes->len; i++)
        schedule(node_at(network, i));
    while (!*flag && network->events->len > 0 &&
           g_array_index(network->events, struct event, 0).at_us <= end_us) {
        struct event event = pop(network);
        network->clock.now_us = MAX(network->clock.now_us, event.at_us);
        if (event.from) {
            deliver(&event);
            g_bytes_unref(event.message);
        } else if (event.at_us == event.to->scheduled_us) {
            event.to->scheduled_us = NEVER_US;
        }
        env_fire_due_timers(&event.to->env);
        schedule(event.to);
    }
    if (!*flag)
        network->clock.now_us = end_us;
}

void network_run(struct network *network, int64_t duration_us) {
    run(network, &(bool){false}, duration_us);
}

int64_t network_await(struct network *network, const bool *flag, int64_t limit_us) {
    int64_t start_us = network->clock.now_us;
    run(network, flag, limit_us);
    if (!*flag)
        fail_msg("still waiting after %.3f s", (double)limit_us / SECOND_US);
    return network->clock.now_us - start_us;
}

int network_set_up(void **state) {
    struct network *network = g_new(struct network, 1);
    const char *seed = g_getenv("SOUK_SEED");
    *network = (struct network){
        .clock.now_us = HOUR_US,
        .settings = {.k = K, .alpha = 3},
        .nodes = g_ptr_array_new_with_free_func(g_free),
        .events = g_array_new(false, false, sizeof(struct event)),
        .random = g_rand_new_with_seed(seed ? g_ascii_strtoull(seed, NULL, 10) : 1),
        .latency_us = 10 * MILLISECOND_US,
    };
    *state = network;
    return 0;
}

int network_tear_down(void **state) {
    struct network *network = *state;
    for (size_t i = 0; i < network->nodes->len; i++) {
        node_stop(node_at(network, i));
        g_clear_pointer(&node_at(network, i)->nat, g_hash_table_unref);
    }
    for (size_t i = 0; i < network->events->len; i++)
        g_bytes_unref(g_array_index(network->events, struct event, i).message);
    g_array_unref(network->events);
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

struct contact network_invent_contact(struct network *network) {
    struct contact invented = {.id = network_random_id(network),
                               .address = {{[10] = 0xff, 0xff, 127, 0, 0, 1}, UINT16_MAX}};
    memcpy(&invented.key, &invented.id, sizeof invented.key);
    if (!network->loopback) {
        invented.address.ip[12] = 10;
        memcpy(invented.address.ip + 13, invented.id.bytes + 29, 3);
    }
    return invented;
}

void node_start(struct node *node, const struct node *seed) {
    env_init(&node->env, &node->network->clock, &crypto, node, &node->contact.key);
    node->dht = dht_new(&node->env, &driver, &node->network->settings);
    if (seed)
        dht_add_seed(node->dht, &seed->contact.key, &seed->contact.address);
}

void node_stop(struct node *node) {
    if (node->free_data)
        g_steal_pointer (&node->free_data)(node->data);
    g_clear_pointer(&node->dht, dht_free);
    assert_int_equal(node->env.timer_count, 0);
}

void node_move(struct node *node) {
    node->contact.address.ip[14]++;
    if (node->nat)
        g_hash_table_remove_all(node->nat);
}

struct node *network_add(struct network *network, const struct node *seed) {
    struct node *node = g_new(struct node, 1);
    *node = (struct node){.network = network,
                          .index = network->nodes->len,
                          .contact = network_invent_contact(network),
                          .scheduled_us = NEVER_US};
    node->random_state = id_head(&node->contact.id);
    node->contact.address.port = node->index + 1;
    g_ptr_array_add(network->nodes, node);
    node_start(node, seed);
    return node;
}

struct node *network_add_behind_nat(struct network *network, const struct node *seed) {
    struct node *node = network_add(network, seed);
    node->nat = g_hash_table_new_full(NULL, NULL, NULL, g_free);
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

static int contact_order(const void *a, const void *b) {
    return id_order(a, b, NULL);
}

void network_build(struct network *network, size_t count) {
    g_autofree struct contact *everyone = g_new(struct contact, count);
    for (size_t i = 0; i < count; i++)
        everyone[i] = network_add(network, NULL)->contact;
    qsort(everyone, count, sizeof *everyone, contact_order);
    for (size_t i = network->nodes->len - count; i < network->nodes->len; i++)
        dht_fill(node_at(network, i)->dht, everyone, count);
}

static int node_order(const void *left, const void *right, void *target) {
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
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
        if (node_at(network, i)->dht && !node_at(network, i)->nat)
            g_ptr_array_add(nodes, node_at(network, i));
    g_ptr_array_sort_with_data(nodes, node_order, (void *)target);
    return nodes;
}

struct node *network_nth_closest(const struct network *network, const struct id *target, size_t n) {
    g_autoptr(GPtrArray) nodes = network_by_distance(network, target);
    return nodes->pdata[n];
}

struct outcome {
    bool done;
    size_t count;
    struct contact closest[K];
    GString *texts;
};

static void on_looked_up(void *owner, const struct contact *closest, size_t count) {
    struct outcome *outcome = owner;
    *outcome = (struct outcome){.done = true, .count = count};
    memcpy(outcome->closest, closest, count * sizeof *closest);
}

bool lookup_is_exact(struct node *node, const struct id *target) {
    struct outcome outcome = {0};
    dht_lookup(node->dht, target, on_looked_up, &outcome);
    network_await(node->network, &outcome.done, MINUTE_US);
    g_autoptr(GPtrArray) nodes = network_by_distance(node->network, target);
    bool exact = outcome.count == MIN(nodes->len, K);
    for (size_t i = 0; exact && i < outcome.count; i++)
        exact = id_equal(&outcome.closest[i].id, &((struct node *)nodes->pdata[i])->contact.id);
    return exact;
}

static void on_put(void *owner, size_t copies) {
    *(struct outcome *)owner = (struct outcome){.done = true, .count = copies};
}

size_t put_text(struct node *node, const struct id *key, uint64_t name, const char *text,
                int64_t life_us) {
    struct outcome outcome = {0};
    dht_put(node->dht, key, name, (struct bytes){(const uint8_t *)text, strlen(text)}, life_us,
            on_put, &outcome);
    network_await(node->network, &outcome.done, MINUTE_US);
    return outcome.count;
}

static void on_got(void *owner, const struct record *const *records, size_t count) {
    struct outcome *outcome = owner;
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(outcome->texts, "%s%.*s", i > 0 ? " " : "",
                               (int)records[i]->value.size, records[i]->value.data);
    outcome->done = true;
}

char *get_texts(struct node *node, const struct id *key) {
    struct outcome outcome = {.texts = g_string_new(NULL)};
    dht_get(node->dht, key, on_got, &outcome);
    network_await(node->network, &outcome.done, 3 * MINUTE_US);
    return g_string_free(outcome.texts, false);
}

void assert_holds(struct node *node, const struct id *key, const char *expected) {
    g_autofree char *texts = get_texts(node, key);
    assert_string_equal(texts, expected);
}
