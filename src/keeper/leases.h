/* When a seat lapses: its seller has fallen silent, or has held it for too long. */
#pragma once

#include "keeper/bidder.h"

struct leases {
    struct bidders *bidders;
    int64_t check_due_us; /* When all seats are next looked at. */
};

/* `away_us` is time that the keeper itself was stopped or asleep. */
void leases_tick(struct leases *leases, int64_t away_us);
