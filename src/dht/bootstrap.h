/* Getting into the network and staying there: seeds, the lookups that fill the routing table, its
 * refresh, and recovery from outages. */
#pragma once

#include "dht/dht.h"

struct bootstrap {
    struct contact *seeds;
    uint32_t seed_count;
    uint32_t turn; /* Whom recovery pings next. */
    bool joined, refreshing, moved;
    uint8_t pass, next_bucket, stale_bucket;
    uint32_t arrivals; /* Contacts gained during this pass. */
    int64_t failing_since_us, restarted_us;
    struct timer refresh_timer, recover_timer;
};

void bootstrap_init(struct dht *dht);
void bootstrap_clear(struct dht *dht);
/* The table has been filled: the node counts as settled. */
void bootstrap_mark_done(struct dht *dht);
/* Finds the node's neighbours again, which also tells them of it. */
void bootstrap_restart(struct dht *dht);
/* `reunion`: it had been failing for long, so more may be behind it. */
void bootstrap_on_contact(struct dht *dht, bool returned);
void bootstrap_on_failure(struct dht *dht);
/* The node's outside address has changed. */
void bootstrap_on_move(struct dht *dht);
