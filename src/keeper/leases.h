/* When a seat lapses: its seller has fallen silent, or has held it for too long. */
#pragma once

#include "keeper/bidder.h"

struct leases {
    struct bidders *bidders;
    int64_t check_due_us; /* When all seats are next looked at. */
    /* Sellers may have hung up while the keeper was away, and dial again only now and then. */
    int64_t redials_due_us;
};

/* `away_us` is time that the keeper itself was stopped or asleep. */
void leases_tick(struct leases *leases, int64_t away_us);
