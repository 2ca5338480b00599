#include "dht/operations.h"

#include "dht/internal.h"
#include "dht/publication.h"
#include "dht/value_lookup.h"

#include <assert.h>

struct dht_op {
    struct dht *dht;
    GList link;
    struct id key;
    struct publication *publication;
    struct value_lookup *value_lookup;
    union {
        void (*lookup)(void *owner, const struct contact *closest, size_t count);
        void (*find_peer)(void *owner, const struct id *id, const struct contact *contact);
        void (*put)(void *owner, size_t copies);
        void (*get)(void *owner, const struct record *const *records, size_t count);
    } done;
    void *owner;
};

static struct dht_op *op_new(struct dht *dht, const struct id *key, void *owner) {
    struct dht_op *op = g_new(struct dht_op, 1);
    *op = (struct dht_op){.dht = dht, .link.data = op, .key = *key, .owner = owner};
    g_queue_push_tail_link(&dht->ops, &op->link);
    return op;
}

static void op_free(struct dht_op *op) {
    g_queue_unlink(&op->dht->ops, &op->link);
    publication_free(op->publication);
    value_lookup_free(op->value_lookup);
    g_free(op);
}

void operations_clear(struct dht *dht) {
    while (dht->ops.head)
        op_free(g_queue_peek_head(&dht->ops));
}

static void on_looked_up(void *owner, const struct lookup_result *closest, size_t count) {
    struct dht_op *op = owner;
    struct contact contacts[DHT_K_MAX];
    for (size_t i = 0; i < count; i++)
        contacts[i] = closest[i].contact;
    op->done.lookup(op->owner, contacts, count);
    op_free(op);
}

void dht_lookup(struct dht *dht, const struct id *target,
                void (*found)(void *owner, const struct contact *closest, size_t count),
                void *owner) {
    struct dht_op *op = op_new(dht, target, owner);
    op->done.lookup = found;
    lookup_start(&dht->lookups, target, LOOKUP_EXACT, on_looked_up, op);
}

static void on_peer_looked_up(void *owner, const struct lookup_result *closest, size_t count) {
    struct dht_op *op = owner;
    bool found = count > 0 && id_equal(&closest->contact.id, &op->key);
    op->done.find_peer(op->owner, &op->key, found ? &closest->contact : NULL);
    op_free(op);
}

void dht_find_peer(struct dht *dht, const struct id *id,
                   void (*found)(void *owner, const struct id *id, const struct contact *contact),
                   void *owner) {
    struct dht_op *op = op_new(dht, id, owner);
    op->done.find_peer = found;
    lookup_start(&dht->lookups, id, LOOKUP_PEER, on_peer_looked_up, op);
}

static void on_put(void *owner, const struct publication_outcome *outcome) {
    struct dht_op *op = owner;
    if (op->done.put)
        op->done.put(op->owner, outcome->copies);
    op_free(op);
}

void dht_put(struct dht *dht, const struct id *key, uint64_t name, struct bytes value,
             int64_t life_us, void (*done)(void *owner, size_t copies), void *owner) {
    static const struct publication_listener listener = {.on_stored = on_put};
    assert(value.size <= RECORD_VALUE_BYTES_MAX);
    struct dht_op *op = op_new(dht, key, owner);
    struct record record = {.rank = value.size > 0 ? 0 : RANK_WITHDRAWN,
                            .life_us = CLAMP(life_us, 1, RECORD_LIFE_MAX_US),
                            .value = value};
    op->done.put = done;
    op->publication = publication_new(dht, key, name, &listener, op);
    publication_store(op->publication, &record, 0, 0);
}

static void on_values_found(void *owner, const struct record *const *records, size_t count) {
    struct dht_op *op = owner;
    op->done.get(op->owner, records, count);
    op_free(op);
}

void dht_get(struct dht *dht, const struct id *key,
             void (*done)(void *owner, const struct record *const *records, size_t count),
             void *owner) {
    struct dht_op *op = op_new(dht, key, owner);
    op->done.get = done;
    op->value_lookup = value_lookup_start(dht, key, on_values_found, op);
}
