/* One-shot operations, which the node owns until they end. Each calls its callback once, later. An
 * operation that is still running when the node is freed ends without that call. */
#pragma once

#include "dht/types.h"

/* Finds the k reachable peers closest to `target`, closest first. This node may be among them. */
void dht_lookup(struct dht *dht, const struct id *target,
                void (*found)(void *owner, const struct contact *closest, size_t count),
                void *owner);

/* Looks up a peer's present address. `contact` is NULL if there is none. */
void dht_find_peer(struct dht *dht, const struct id *id,
                   void (*found)(void *owner, const struct id *id, const struct contact *contact),
                   void *owner);

/* Signs `value` and stores it on the k peers closest to `key`, in place of this node's earlier
 * record of that `name`. An empty value withdraws the record. `done` may be NULL. */
void dht_put(struct dht *dht, const struct id *key, uint64_t name, struct bytes value,
             int64_t life_us, void (*done)(void *owner, size_t copies), void *owner);
/* Gives the newest version of each live record under `key`, oldest first, with signatures checked.
 * It merges what all holders have, so none of them can hide a record or undo a withdrawal. */
void dht_get(struct dht *dht, const struct id *key,
             void (*done)(void *owner, const struct record *const *records, size_t count),
             void *owner);
