/* The one-shot operations of dht.h, which the node owns until they end. */
#include "dht/gathering.h"
#include "dht/node.h"
#include "dht/posting.h"

#include <assert.h>

struct errand {
    struct dht *dht;
    GList link;
    struct id key;
    struct posting *posting;
    struct gathering *gathering;
    union {
        void (*lookup)(void *owner, const struct contact *closest, size_t count);
        void (*find_peer)(void *owner, const struct id *id, const struct contact *contact);
        void (*put)(void *owner, size_t copies);
        void (*get)(void *owner, const struct record *const *records, size_t count);
    } done;
    void *owner;
};

static struct errand *errand_new(struct dht *dht, const struct id *key, void *owner) {
    struct errand *errand = g_new(struct errand, 1);
    *errand = (struct errand){.dht = dht, .link.data = errand, .key = *key, .owner = owner};
    g_queue_push_tail_link(&dht->errands, &errand->link);
    return errand;
}

static void errand_free(struct errand *errand) {
    g_queue_unlink(&errand->dht->errands, &errand->link);
    posting_free(errand->posting);
    gathering_free(errand->gathering);
    g_free(errand);
}

void errands_clear(struct dht *dht) {
    while (dht->errands.head)
        errand_free(g_queue_peek_head(&dht->errands));
}

static void on_looked_up(void *owner, const struct found *closest, size_t count) {
    struct errand *errand = owner;
    struct contact contacts[DHT_K_MAX];
    for (size_t i = 0; i < count; i++)
        contacts[i] = closest[i].contact;
    errand->done.lookup(errand->owner, contacts, count);
    errand_free(errand);
}

void dht_lookup(struct dht *dht, const struct id *target,
                void (*found)(void *owner, const struct contact *closest, size_t count),
                void *owner) {
    struct errand *errand = errand_new(dht, target, owner);
    errand->done.lookup = found;
    lookup_start(dht, target, LOOKUP_EXACT, on_looked_up, errand);
}

static void on_peer_looked_up(void *owner, const struct found *closest, size_t count) {
    struct errand *errand = owner;
    bool found = count > 0 && id_equal(&closest->contact.id, &errand->key);
    errand->done.find_peer(errand->owner, &errand->key, found ? &closest->contact : NULL);
    errand_free(errand);
}

void dht_find_peer(struct dht *dht, const struct id *id,
                   void (*found)(void *owner, const struct id *id, const struct contact *contact),
                   void *owner) {
    struct errand *errand = errand_new(dht, id, owner);
    errand->done.find_peer = found;
    lookup_start(dht, id, LOOKUP_PEER, on_peer_looked_up, errand);
}

static void on_put(void *owner, const struct posting_outcome *outcome) {
    struct errand *errand = owner;
    if (errand->done.put)
        errand->done.put(errand->owner, outcome->copies);
    errand_free(errand);
}

void dht_put(struct dht *dht, const struct id *key, uint64_t name, struct bytes value,
             int64_t life_us, void (*done)(void *owner, size_t copies), void *owner) {
    static const struct posting_listener listener = {.on_stored = on_put};
    assert(value.size <= RECORD_VALUE_BYTES_MAX);
    struct errand *errand = errand_new(dht, key, owner);
    struct record record = {.rank = value.size > 0 ? 0 : RANK_WITHDRAWN,
                            .life_us = CLAMP(life_us, 1, RECORD_LIFE_MAX_US),
                            .value = value};
    errand->done.put = done;
    errand->posting = posting_new(dht, key, name, &listener, errand);
    posting_store(errand->posting, &record, 0, 0);
}

static void on_gathered(void *owner, const struct record *const *records, size_t count) {
    struct errand *errand = owner;
    errand->done.get(errand->owner, records, count);
    errand_free(errand);
}

void dht_get(struct dht *dht, const struct id *key,
             void (*done)(void *owner, const struct record *const *records, size_t count),
             void *owner) {
    struct errand *errand = errand_new(dht, key, owner);
    errand->done.get = done;
    errand->gathering = gathering_start(dht, key, on_gathered, errand);
}
