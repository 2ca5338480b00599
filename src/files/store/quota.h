/* Counts what is kept here for each other buyer, and decides whether one may have more.
 * Any thread may call it. */
#pragma once

#include "base/id.h"

#include <glib.h>

struct quota;

struct quota *quota_new(void);
void quota_free(struct quota *quota);

void quota_reset(struct quota *quota);
/* `bytes` may be negative. */
void quota_charge(struct quota *quota, const struct public_key *buyer, int64_t bytes);
/* Adds every charge of `other`, multiplied by `sign`. */
void quota_merge(struct quota *quota, struct quota *other, int sign);
uint64_t quota_total(struct quota *quota);
uint64_t quota_used_by(struct quota *quota, const struct public_key *buyer);

/* A buyer may hold seven times the room that stays free. So a lone buyer can use seven eighths of
 * the room, and any number of buyers leave some for the next. */
enum { QUOTA_HELD_PER_FREE = 7 };

/* The most that a buyer that holds nothing may take of `room_bytes`. */
static inline uint64_t quota_share(uint64_t room_bytes) {
    return room_bytes / (QUOTA_HELD_PER_FREE + 1) * QUOTA_HELD_PER_FREE;
}
