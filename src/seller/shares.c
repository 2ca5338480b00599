#include "seller/shares.h"

#include <glib.h>
#include <math.h>

#define HALF_LIFE_US (10 * MINUTE_US)

enum { SHARES_MAX = 8 };

struct buyer_share {
    uint64_t buyer; /* The start of its key. */
    double seconds; /* As of `at_us`. */
    int64_t at_us;
};

static uint64_t key_prefix(const struct public_key *buyer) {
    uint64_t prefix;
    memcpy(&prefix, buyer->bytes, sizeof prefix);
    return prefix;
}

static double decayed_s(const struct buyer_share *share, int64_t now_us) {
    return share->seconds * exp2((double)(share->at_us - now_us) / HALF_LIFE_US);
}

static struct buyer_share *find(const struct buyer_shares *shares, const struct public_key *buyer) {
    for (uint32_t i = 0; i < shares->count; i++)
        if (shares->entries[i].buyer == key_prefix(buyer))
            return &shares->entries[i];
    return NULL;
}

/* Once the table is full, a new buyer replaces the one with the smallest share. */
static struct buyer_share *place_for_new_buyer(struct buyer_shares *shares, int64_t now_us) {
    if (shares->count < SHARES_MAX) {
        shares->entries = g_renew(struct buyer_share, shares->entries, shares->count + 1);
        return &shares->entries[shares->count++];
    }
    struct buyer_share *smallest = &shares->entries[0];
    for (uint32_t i = 1; i < shares->count; i++)
        if (decayed_s(&shares->entries[i], now_us) < decayed_s(smallest, now_us))
            smallest = &shares->entries[i];
    return smallest;
}

void shares_add(struct buyer_shares *shares, const struct public_key *buyer, int64_t run_us,
                int64_t now_us) {
    struct buyer_share *share = find(shares, buyer);
    double earlier_s = share != NULL ? decayed_s(share, now_us) : 0;
    if (share == NULL)
        share = place_for_new_buyer(shares, now_us);
    *share =
        (struct buyer_share){key_prefix(buyer), earlier_s + (double)run_us / SECOND_US, now_us};
}

double shares_seconds(const struct buyer_shares *shares, const struct public_key *buyer,
                      int64_t now_us) {
    const struct buyer_share *share = find(shares, buyer);
    return share != NULL ? decayed_s(share, now_us) : 0;
}

void shares_clear(struct buyer_shares *shares) {
    g_free(shares->entries);
    *shares = (struct buyer_shares){0};
}
