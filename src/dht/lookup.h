/* The iterative search for the k peers closest to an id. */
#pragma once

#include "dht/rpc.h"

/* The first two fields are set by its creator, and the rest start zeroed. */
struct lookups {
    struct local_node *node;
    struct rpc *rpc;

    GQueue running;
    double kth_distance; /* The usual distance from a key to its kth peer; 0 until measured. */
};

struct lookup_result {
    struct contact contact;
    bool has_more;  /* It has more records than fitted into its SEARCH_REPLY. */
    uint64_t token; /* The one to send it in a FIND_VALUE. */
};

enum lookup_kind {
    LOOKUP_EXACT, /* Waits until each closer peer has answered or failed. */
    LOOKUP_FAST,  /* Passes over a peer that has missed two attempts. */
    LOOKUP_PEER,  /* As exact, but ends as soon as the peer with that very id has answered. */
};

typedef void lookup_handler(void *owner, const struct lookup_result *closest, size_t count);

/* `done` is called once, later. The lookup has been freed by then. */
struct lookup *lookup_start(struct lookups *lookups, const struct id *target, enum lookup_kind kind,
                            lookup_handler *done, void *owner);

struct lookup_reader {
    /* Writes the digests of up to SEARCH_DIGESTS versions that need not be sent again. */
    void (*list_known)(void *owner, uint64_t salt, struct version_digest *digests);
    /* The page is unchecked. This must not cancel the lookup. */
    void (*on_page)(void *owner, const struct contact *from, struct bytes page);
};

/* Makes a lookup that has just been started also ask each peer for its records under the target. */
void lookup_also_read(struct lookup *lookup, const struct lookup_reader *reader);
void lookup_cancel(struct lookup *lookup);
void lookups_clear(struct lookups *lookups);
uint64_t lookups_size_estimate(struct lookups *lookups);

/* Lists for `asker` the contacts closest to `target`, at most k and at most `count`. */
struct bytes lookup_referrals(const struct routing_table *table, const struct contact *asker,
                              const struct id *target, size_t count,
                              uint8_t buffer[static DHT_K_MAX * REFERRAL_BYTES]);
void lookup_on_find_node(struct lookups *lookups, const struct contact *from,
                         const struct datagram *request);
