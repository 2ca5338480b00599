/* A small in-memory network of DHT nodes, with virtual time and cheap cryptography. */
#pragma once

#include "dht/datagram.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { K = 8 };

struct node {
    struct network *network;
    uint32_t index;
    struct contact contact;
    struct env env;
    struct dht *dht; /* NULL while it is down. */
    int64_t scheduled_us;
    uint64_t random_state;

    uint32_t side;   /* Datagrams pass only between nodes on one side. */
    GHashTable *nat; /* If it is behind one: when it last sent to each node. */
    uint64_t messages, bytes_received;
    /* Sees what the node receives, and returns whether the node still gets it. */
    bool (*intercept)(struct node *node, struct node *from, const struct datagram *datagram);
    void *data;
    void (*free_data)(void *data); /* Called before its DHT is freed. */
};

struct network {
    struct clock clock;
    struct dht_settings settings;
    GPtrArray *nodes;
    GArray *events;
    uint64_t serial;
    GRand *random;
    int64_t latency_us, jitter_us; /* One way. */
    double loss;
    bool loopback; /* New nodes share 127.0.0.1. */
};

/* For cmocka: the state is a network with a latency of 10 ms. */
int network_set_up(void **state);
int network_tear_down(void **state);
#define network_test(test) cmocka_unit_test_setup_teardown(test, network_set_up, network_tear_down)

static inline struct node *node_at(const struct network *network, size_t index) {
    return network->nodes->pdata[index];
}

/* Starts a node, which joins through `seed` unless that is NULL. */
struct node *network_add(struct network *network, const struct node *seed);
struct node *network_add_behind_nat(struct network *network, const struct node *seed);
/* Adds nodes that join through the first, `gap_us` apart, and lets them settle. */
void network_grow(struct network *network, size_t count, int64_t gap_us);
/* Adds nodes whose tables are filled directly. */
void network_build(struct network *network, size_t count);

void node_start(struct node *node, const struct node *seed);
void node_stop(struct node *node);
void node_move(struct node *node); /* Gives it another address. */
/* Sends a datagram as `from`, whose DHT knows nothing of it. */
void node_inject(struct node *from, const struct node *to, struct datagram datagram);
struct contact network_invent_contact(struct network *network);

void network_run(struct network *network, int64_t duration_us);
/* Fails the test unless `*flag` is set in time. Returns how long that took. */
int64_t network_await(struct network *network, const bool *flag, int64_t limit_us);

struct id network_random_id(struct network *network);
/* By brute force: the running nodes without a NAT, closest first. */
GPtrArray *network_by_distance(const struct network *network, const struct id *target);
struct node *network_nth_closest(const struct network *network, const struct id *target, size_t n);
/* Whether a lookup finds exactly what brute force does. */
bool lookup_is_exact(struct node *node, const struct id *target);

/* Returns the number of copies. */
size_t put_text(struct node *node, const struct id *key, uint64_t name, const char *text,
                int64_t life_us);
/* The values under a key, with a space between. */
char *get_texts(struct node *node, const struct id *key);
void assert_holds(struct node *node, const struct id *key, const char *expected);
