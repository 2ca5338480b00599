/* A node as the holder of other peers' records: it stores them, answers reads, replicates them to
 * its neighbours, and wakes the peers that watch for them. */
#pragma once

#include "dht/rpc.h"

enum { WAKES_PER_STORE_MAX = 256 };

/* The first two fields are set by its creator. */
struct holder {
    struct local_node *node;
    struct rpc *rpc;

    struct holdings *holdings; /* NULL while it holds nothing, as most nodes do. */
};

void holder_clear(struct holder *holder);
void holder_on_store(struct holder *holder, const struct contact *from,
                     const struct datagram *request);
void holder_on_find_value(struct holder *holder, const struct contact *from,
                          const struct datagram *request);
void holder_on_search(struct holder *holder, const struct contact *from,
                      const struct datagram *request);
bool holder_has(const struct holder *holder, const struct id *key);
/* A peer has entered the routing table or restarted, and may now be a holder of some keys. */
void holder_on_contact(struct holder *holder, const struct contact *peer);
void holder_visit_watchers(const struct holder *holder, dht_contact_visitor *visit, void *owner);
bool holder_prefetch(const struct holder *holder, const struct id *from, unsigned step);
