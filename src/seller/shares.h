/* The run time that a seller has lately given to each buyer, for the `fair` policy. It decays
 * exponentially, and only the few largest shares are tracked. */
#pragma once

#include "base/env.h"

/* Zeroed, it is empty. */
struct buyer_shares {
    struct buyer_share *entries;
    uint32_t count;
};

void shares_clear(struct buyer_shares *shares);
void shares_add(struct buyer_shares *shares, const struct public_key *buyer, int64_t run_us,
                int64_t now_us);
double shares_seconds(const struct buyer_shares *shares, const struct public_key *buyer,
                      int64_t now_us);
