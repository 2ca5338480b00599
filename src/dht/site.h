/* A key's holders, remembered and kept current, so that using a key seldom costs a lookup. */
#pragma once

#include "base/member.h"
#include "dht/lookup.h"
#include "dht/pace.h"

enum { WATCHED_HOLDERS = 2 }; /* The closest, who take turns to wake. */

struct site_holder {
    struct found found;
    uint8_t closer; /* The most closer peers that it has claimed to know of. */
};

/* Embedded in whoever uses a site. The callbacks may leave the site. */
struct site_user {
    struct site *site;
    GList link;
    /* The holders are known for the first time or are others now, or this node has moved. */
    void (*on_change)(void *owner);
    void (*on_wake)(void *owner, const struct record *record); /* May be NULL. */
    void *owner;
    uint32_t version; /* Of the site, when this user last heard. */
};

struct sites {
    GTree *by_key; /* NULL until there is one. */
    GQueue unused; /* The longest unused first. */
};

struct site {
    struct dht *dht;
    struct member in_unused;
    struct id key;
    GQueue users;
    struct lookup *lookup;
    struct timer lookup_timer, change_timer;
    struct pace changes, lapses;
    int64_t looked_up_us, gap_us;
    bool doubted;     /* While unused, so the lookup waits for the next user. */
    uint32_t lookups; /* Finished so far. */
    uint32_t version, count;
    struct site_holder holders[]; /* Closest first. */
};

/* `user` has its callbacks and owner set. */
void site_enter(struct dht *dht, const struct id *key, struct site_user *user);
void site_leave(struct site_user *user);
/* Whether there are holders to talk to. If not, `on_change` follows. Looks for newer ones in the
 * background when these have been in use for long. */
bool site_ready(struct site *site);
/* Learns from a holder's STORED or VALUES. */
void site_on_reply(struct site *site, const struct contact *from, const struct datagram *reply);

void sites_clear(struct dht *dht);
/* `lapsed`: the peer is no newcomer, but was failing for a moment. */
void sites_on_contact(struct dht *dht, const struct contact *peer, bool lapsed);
void sites_on_silence(struct dht *dht, const struct contact *peer);
/* A contact has started afresh, and so lost what it held. */
void sites_on_restart(struct dht *dht, const struct contact *peer);
void sites_on_joined(struct dht *dht);
/* This node's address or reachability has changed. */
void sites_on_own_change(struct dht *dht);
void sites_on_wake(struct dht *dht, const struct contact *from, const struct datagram *wake);
void sites_on_moved(struct dht *dht, const struct contact *from, const struct datagram *moved);
