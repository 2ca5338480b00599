/* One of this node's records under one key: stored at the key's holders, who wake its watchers. */
#pragma once

#include "dht/types.h"

struct publication_outcome {
    uint32_t copies;  /* Holders that kept it. */
    uint32_t woken;   /* Watchers that were sent it. */
    uint32_t waiting; /* Watchers that want it and were not. */
};

/* Each may free the posting. */
struct publication_listener {
    /* Every holder has answered or failed. Not called for a store that a later one overtook. */
    void (*on_stored)(void *owner, const struct publication_outcome *outcome);
    /* The key has other holders, or this node another address: time to store again. May be NULL. */
    void (*on_moved)(void *owner);
};

struct publication;

/* A posting is freed before its node. */
struct publication *publication_new(struct dht *dht, const struct id *key, uint64_t name,
                                    const struct publication_listener *listener, void *owner);
/* Leaves the record to expire. Accepts NULL. */
void publication_free(struct publication *publication);
/* Replaces the record with a withdrawal, which outlives every copy of it, and frees the posting. */
void publication_withdraw(struct publication *publication);

/* Signs and stores the rank, age, life and value of `record`, and has one holder wake `wake`
 * watchers. From `round` 1 on, that holder takes turns with the next, and others make up for what
 * it lacks, so a holder that is dead, lying or unknown to the watchers costs one round. */
void publication_store(struct publication *publication, const struct record *record, uint32_t wake,
                       uint32_t round);
