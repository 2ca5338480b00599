/* Kademlia's XOR distance between ids. */
#pragma once

#include "base/id.h"

#include <glib.h>

/* An id's first 64 bits, as a number. */
static inline uint64_t id_head(const struct id *id) {
    uint64_t head;
    memcpy(&head, id->bytes, sizeof head);
    return GUINT64_FROM_BE(head);
}

/* Negative if `a` is closer to `target` than `b` is, and 0 only if they are equal. */
static inline int distance_order(const struct id *target, const struct id *a, const struct id *b) {
    for (size_t i = 0; i < ID_BYTES; i++)
        if (a->bytes[i] != b->bytes[i])
            return (a->bytes[i] ^ target->bytes[i]) - (b->bytes[i] ^ target->bytes[i]);
    return 0;
}

/* The share of all ids that are closer to `a` than `b` is. */
static inline double distance_share(const struct id *a, const struct id *b) {
    return ((double)(id_head(a) ^ id_head(b)) + 1) * 0x1p-64;
}

/* How many leading bits are equal, counting to 63 at most: no honest network goes deeper. */
static inline uint32_t shared_bits(const struct id *a, const struct id *b) {
    return (uint32_t)__builtin_clzll((id_head(a) ^ id_head(b)) | 1);
}
