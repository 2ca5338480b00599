/* The inside of a node, shared by the files of src/dht and by nothing else. */
#pragma once

#include "base/prefetch.h"
#include "dht/bootstrap.h"
#include "dht/contacts.h"
#include "dht/holder.h"
#include "dht/lookup.h"
#include "dht/metric.h"
#include "dht/reachability.h"
#include "dht/replica_set.h"
#include "dht/routing_table.h"
#include "dht/rpc.h"

struct dht {
    struct env *env;
    const struct dht_driver *driver;
    const struct dht_settings *settings;
    struct routing_table table;
    struct rpc rpc;
    uint64_t secret[2]; /* For tokens and hash tables. */
    struct reachability reachability;
    struct bootstrap bootstrap;
    struct holder *holder; /* NULL while it holds nothing. */
    struct replica_sets replica_sets;
    GQueue lookups, ops;
    double kth_distance; /* The usual distance from a key to its kth peer; 0 until measured. */
    uint64_t sequence;   /* Of the last record signed. */
    uint32_t verifications;
    void (*on_note)(void *owner, const struct contact *from, struct bytes note);
    void *note_owner;
    struct dht_counters counters;
};

static inline struct contact node_contact(const struct dht *dht) {
    return (struct contact){dht->env->id, dht->env->key, dht_own_address(dht)};
}

static inline bool node_is_self(const struct dht *dht, const struct contact *contact) {
    return id_equal(&contact->id, &dht->env->id);
}

void node_receive(struct dht *dht, const struct contact *from, struct bytes message);
/* What only someone who receives at the peer's address can know. */
uint64_t node_token(const struct dht *dht, const struct contact *peer);
/* Fills in the header of `reply` and sends it. */
void node_reply(struct dht *dht, const struct contact *to, const struct datagram *request,
                struct datagram *reply);
/* Whether a record is its owner's; counts it if not. The envelope vouches for a sender's own. */
bool node_record_is_genuine(struct dht *dht, const struct contact *from, const struct id *key,
                            const struct record *record);

/* Frees the puts and gets under way. */
void operations_clear(struct dht *dht);
