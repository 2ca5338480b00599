/* Getting into the network and staying there: seeds, the lookups that fill the routing table, its
 * refresh, and recovery from outages. */
#pragma once

#include "dht/dht.h"

struct joining {
    struct contact *seeds;
    uint32_t seed_count;
    uint32_t turn; /* Whom recovery pings next. */
    bool joined, exploring, moved;
    uint8_t pass, next_bucket, stale_bucket;
    uint32_t arrivals; /* Contacts gained during this pass. */
    int64_t trouble_since_us, restarted_us;
    struct timer explore_timer, recover_timer;
};

void joining_init(struct dht *dht);
void joining_clear(struct dht *dht);
/* The table has been filled: the node counts as settled. */
void joining_skip(struct dht *dht);
/* Finds the node's neighbours again, which also tells them of it. */
void joining_restart(struct dht *dht);
/* `reunion`: it had been failing for long, so more may be behind it. */
void joining_on_contact(struct dht *dht, bool reunion);
void joining_on_failure(struct dht *dht);
/* The node's outside address has changed. */
void joining_on_move(struct dht *dht);
