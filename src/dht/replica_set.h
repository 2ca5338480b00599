/* A key's holders, remembered and kept current, so that using a key seldom costs a lookup. */
#pragma once

#include "base/member.h"
#include "base/rate_limit.h"
#include "dht/lookup.h"

enum { WATCHED_HOLDERS = 2 }; /* The closest, who take turns to wake. */

struct replica {
    struct lookup_result found;
    uint8_t closer; /* The most closer peers that it has claimed to know of. */
};

/* Embedded in whoever uses a site. The callbacks may leave the site. */
struct replica_set_user {
    struct replica_set *set;
    GList link;
    /* The holders are known for the first time or are others now, or this node has moved. */
    void (*on_change)(void *owner);
    void (*on_wake)(void *owner, const struct record *record); /* May be NULL. */
    void *owner;
    uint32_t version; /* Of the site, when this user last heard. */
};

/* The first three fields are set by its creator, and the rest start zeroed. */
struct replica_sets {
    struct local_node *node;
    struct rpc *rpc;
    struct lookups *lookups;

    GTree *by_key; /* NULL until there is one. */
    GQueue unused; /* The longest unused first. */
};

struct replica_set {
    struct replica_sets *sets;
    struct member in_unused;
    struct id key;
    GQueue users;
    struct lookup *lookup;
    struct timer lookup_timer, change_timer;
    struct rate_limit changes, flaps;
    int64_t looked_up_us, gap_us;
    bool stale;       /* While unused, so the lookup waits for the next user. */
    uint32_t lookups; /* Finished so far. */
    uint32_t version, count;
    struct replica holders[]; /* Closest first. */
};

/* `user` has its callbacks and owner set. */
void replica_set_join(struct replica_sets *sets, const struct id *key,
                      struct replica_set_user *user);
void replica_set_leave(struct replica_set_user *user);
/* Whether there are holders to talk to. If not, `on_change` follows. Looks for newer ones in the
 * background when these have been in use for long. */
bool replica_set_ready(struct replica_set *set);
/* Learns from a holder's STORED or VALUES. */
void replica_set_on_reply(struct replica_set *set, const struct contact *from,
                          const struct datagram *reply);

void replica_sets_clear(struct replica_sets *sets);
/* `lapsed`: the peer is no newcomer, but was failing for a moment. */
void replica_sets_on_contact(struct replica_sets *sets, const struct contact *peer, bool flapped);
void replica_sets_on_timeout(struct replica_sets *sets, const struct contact *peer);
/* A contact has started afresh, and so lost what it held. */
void replica_sets_on_restart(struct replica_sets *sets, const struct contact *peer);
void replica_sets_on_joined(struct replica_sets *sets);
/* This node's address or reachability has changed. */
void replica_sets_on_own_change(struct replica_sets *sets);
void replica_sets_on_wake(struct replica_sets *sets, const struct contact *from,
                          const struct datagram *wake);
void replica_sets_on_moved(struct replica_sets *sets, const struct contact *from,
                           const struct datagram *moved);
