/* One of this node's records under one key: stored at the key's holders, who wake its watchers. */
#pragma once

#include "dht/types.h"

struct publication_outcome {
    uint32_t copies;  /* Holders that kept it. */
    uint32_t woken;   /* Watchers that were sent it. */
    uint32_t waiting; /* Watchers that want it and were not. */
};

/* Each callback may free the publication. */
struct publication_listener {
    /* Every holder has answered or failed. Not called for a store that a later one has replaced. */
    void (*on_stored)(void *owner, const struct publication_outcome *outcome);
    /* The key's holders or this node's address have changed, so store again. May be NULL. */
    void (*on_moved)(void *owner);
};

struct publication;

/* A publication is freed before its node. */
struct publication *publication_new(struct dht *dht, const struct id *key, uint64_t name,
                                    const struct publication_listener *listener, void *owner);
/* Leaves the record to expire. Accepts NULL. */
void publication_free(struct publication *publication);
/* Replaces the record with a withdrawal, which outlives every copy of it, and frees the
 * publication. */
void publication_withdraw(struct publication *publication);

/* Signs and stores the rank, age, life and value of `record`, and asks one holder, the waker, to
 * wake `wake` watchers. The two closest holders are the waker in alternate rounds. From `round` 1
 * on, another holder also wakes as many as the waker fell short by. So a holder that is dead, lying
 * or unknown to the watchers costs only one round. */
void publication_store(struct publication *publication, const struct record *record, uint32_t wake,
                       uint32_t round);
/* Watchers whose rank limits are above RANK_ORDINARY usually take turns. After this, round 0 wakes
 * those with the highest limits, unless they have only just been woken. */
void publication_prefer_keenest(struct publication *publication);
/* While this is set, stores and the withdrawal go only to the holders that are watched. */
void publication_set_only_watched(struct publication *publication, bool only_watched);
