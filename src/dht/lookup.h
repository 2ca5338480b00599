/* The iterative search for the k peers closest to an id. */
#pragma once

#include "dht/datagram.h"

struct found {
    struct contact contact;
    uint64_t token; /* For asking it for values. */
};

enum lookup_kind {
    LOOKUP_EXACT, /* Waits until each closer peer has answered or failed. */
    LOOKUP_HASTY, /* Passes over a peer that has missed two attempts. */
    LOOKUP_PEER,  /* As exact, but ends as soon as the peer with that very id has answered. */
};

typedef void lookup_handler(void *owner, const struct found *closest, size_t count);

/* `done` is called once, later, by when the lookup is freed. */
struct lookup *lookup_start(struct dht *dht, const struct id *target, enum lookup_kind kind,
                            lookup_handler *done, void *owner);
void lookup_cancel(struct lookup *lookup);
void lookups_clear(struct dht *dht);

void lookup_on_find_node(struct dht *dht, const struct contact *from,
                         const struct datagram *request);
