/* The one message that peers of different protocols exchange, so that each can name the other. Its
 * layout and size must never change. */
#pragma once

#include "base/rate_limit.h"
#include "net/profile.h"

enum { VERSION_NOTICE_BYTES = 2 + PROFILE_NAME_SIZE + PROFILE_VERSION_SIZE };

/* A profile's name and version, and whether the receiver should answer with its own. */
void version_notice_wire(struct wire *wire, struct profile *profile, bool *ask);

/* Limits the notices to one peer: they are rate-limited, and never add up to more bytes than have
 * come from its address, so a forged source address gains nothing. Starts zeroed. */
struct notice_allowance {
    struct address address;
    size_t unanswered_bytes;
    struct rate_limit rate;
};

/* Counts a datagram that held `message_bytes`. */
void notice_allowance_add(struct notice_allowance *allowance, const struct address *from,
                          size_t message_bytes);
/* Whether a notice may be sent now, to the address last added. If so, it is counted as sent. */
bool notice_allowance_take(struct notice_allowance *allowance, int64_t now_us);
