/* The peers that may keep a job, in the order in which they replace each other: its first keeper,
 * its standbys, and last its buyer. The buyer fixes this list and signs a delegation for each, so
 * that one can take over while the buyer is off. Each has an epoch of its own, and the highest that
 * has taken over is the keeper. */
#pragma once

#include "market/receipt.h"

enum {
    STANDBYS_MAX = 4,
    SUCCESSORS_MAX = STANDBYS_MAX + 2,
    SUCCESSOR_BYTES_MAX = 64 + DELEGATION_BYTES_MAX,
    SUCCESSION_BYTES_MAX = SUCCESSORS_MAX * SUCCESSOR_BYTES_MAX,
};

#define FAILOVER_DEFAULT_US MINUTE_US

struct successor {
    struct public_key key;
    struct address address; /* Port 0 for a buyer that will not take over by itself. */
    uint32_t epoch;
    struct bytes delegation; /* Empty for the buyer, and in the list that sellers get. */
};

/* It borrows from the bytes that it was read from. */
struct succession {
    uint32_t count;
    struct successor members[SUCCESSORS_MAX]; /* By rising epoch. */
};

void successor_wire(struct wire *wire, struct successor *successor);
/* It has no members if `encoded` is empty or malformed. */
struct succession succession_read(struct bytes encoded);
struct bytes succession_write(const struct succession *succession,
                              uint8_t buffer[static SUCCESSION_BYTES_MAX]);
/* For the buyer. Takes the members' keys and addresses, and gives them epochs from `epoch` on. */
struct bytes succession_sign(struct env *env, const struct call *call,
                             const struct succession *members, uint32_t epoch,
                             uint8_t buffer[static SUCCESSION_BYTES_MAX]);
/* What a seller needs to find a later keeper: those after `epoch` that can be dialled. */
struct bytes succession_for_sellers(struct bytes encoded, uint32_t epoch,
                                    uint8_t buffer[static SUCCESSION_BYTES_MAX]);

/* The first member with this key whose epoch is above `epoch`, or NULL. */
const struct successor *succession_find_after(const struct succession *succession,
                                              const struct public_key *key, uint32_t epoch);
bool succession_has(const struct succession *succession, const struct public_key *key);
/* Whether any member but the buyer comes after `epoch`. */
bool succession_has_standby(struct bytes encoded, uint32_t epoch);

/* How long a keeper may be silent. Each side's setting is 0 if its owner has made none. */
static inline int64_t failover_us_of(int64_t keepers_us, int64_t own_us) {
    int64_t longer_us = keepers_us > own_us ? keepers_us : own_us;
    return longer_us > 0 ? longer_us : FAILOVER_DEFAULT_US;
}
