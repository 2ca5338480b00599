/* What the DHT's tests share: peers on the emulator's virtual driver that neither buy nor sell, and
 * ways to watch and to forge their datagrams. Between runs, a test may call into any node's DHT. */
#pragma once

#include "dht/datagram.h"
#include "emulator/virtual/testnet.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { K = 8 };

struct test_node {
    struct network *network;
    struct node *machine;
    uint32_t index;
    struct contact contact;
    struct env *env; /* NULL while it is down, as is `dht`. */
    struct dht *dht;

    uint64_t messages;       /* Sent and received. */
    uint64_t bytes_received; /* Sent to it, even while it is down. */
    /* Sees what is sent to the node, and returns whether that goes on its way. */
    bool (*intercept)(struct test_node *node, struct test_node *from,
                      const struct datagram *datagram);
    void *data;
    void (*free_data)(void *data); /* Called before its DHT is freed. */
};

struct network {
    struct events events;
    struct testnet *testnet;
    struct dht_driver transport; /* The testnet's own, which the harness sends through. */
    struct peer_settings settings;
    GPtrArray *nodes;
    GRand *random;
    int64_t latency_us; /* One way. */
    bool loopback;      /* New nodes share 127.0.0.1. */
};

/* For cmocka: the state is a network with a latency of 10 ms. */
int network_set_up(void **state);
int network_tear_down(void **state);
#define network_test(test) cmocka_unit_test_setup_teardown(test, network_set_up, network_tear_down)

static inline struct test_node *node_at(const struct network *network, size_t index) {
    return network->nodes->pdata[index];
}

/* Starts a node, which joins through `seed` unless that is NULL. */
struct test_node *network_add(struct network *network, const struct test_node *seed);
struct test_node *network_add_behind_nat(struct network *network, const struct test_node *seed);
/* Adds nodes that join through the first, `gap_us` apart, and lets them settle. */
void network_grow(struct network *network, size_t count, int64_t gap_us);
/* Gives an empty network nodes whose tables are filled directly. */
void network_build(struct network *network, size_t count);

void test_node_start(struct test_node *node, const struct test_node *seed);
void test_node_stop(struct test_node *node);
void test_node_move(struct test_node *node); /* Gives it another address. */
void test_node_set_ip(struct test_node *node, const uint8_t ipv4[static 4]);
/* Sends a datagram as `from`, whose DHT knows nothing of it. */
void test_node_inject(struct test_node *from, const struct test_node *to, struct datagram datagram);
/* A contact with that id, at an address where no node is. */
struct contact network_invent_contact(struct network *network, struct id id);

void network_run(struct network *network, int64_t duration_us);
/* Fails the test unless `*flag` is set in time. Returns how long that took. */
int64_t network_await(struct network *network, const bool *flag, int64_t limit_us);

struct id network_random_id(struct network *network);
/* By brute force: the running nodes without a NAT, closest first. */
GPtrArray *network_by_distance(const struct network *network, const struct id *target);
struct test_node *network_nth_closest(const struct network *network, const struct id *target,
                                      size_t n);
/* Whether a lookup finds exactly what brute force does. */
bool lookup_is_exact(struct test_node *node, const struct id *target);

/* Returns the number of copies. */
size_t put_text(struct test_node *node, const struct id *key, uint64_t name, const char *text,
                int64_t life_us);
/* The values under a key, with a space between. */
char *get_texts(struct test_node *node, const struct id *key);
void assert_holds(struct test_node *node, const struct id *key, const char *expected);
