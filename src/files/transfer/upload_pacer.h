/* Says when a chunk may be sent: other sellers get no more than the upload limit, and extra seats
 * get only the bandwidth that other requests leave idle. It has no clock of its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Which of the two rules a request is under. */
struct upload_class {
    bool limited, spare_only;
    uint64_t link;
};

/* Zeroed, it holds nothing back. */
struct upload_pacer {
    int64_t limited_until_us; /* When all that was sent under the limit has been paid for. */
    int64_t first_us;         /* When a request that is not `spare_only` was last served. */
    uint64_t first_link;      /* On which link that was. */
    int64_t other_first_us;   /* The same as `first_us`, for all other links. */
    int64_t trickle_us;       /* When a `spare_only` one was last served. */
    unsigned first_links;     /* That have more of the former open. Its owner counts them. */
};

/* How many of `size` bytes may be sent now: none, PART_BYTES or all. */
size_t upload_pacer_allows(const struct upload_pacer *pacer, struct upload_class class, size_t size,
                           uint64_t limit_bytes_per_s, int64_t now_us);
void upload_pacer_note_sent(struct upload_pacer *pacer, struct upload_class class, size_t size,
                            uint64_t limit_bytes_per_s, int64_t now_us);
