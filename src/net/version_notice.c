#include "net/version_notice.h"

#include "dht/dht.h"

#define NOTICE_INTERVAL_US (2 * SECOND_US)

enum { NOTICE_BURST = 3 };

void version_notice_wire(struct wire *wire, struct profile *profile, bool *ask) {
    enum { NOTICE_MARK = 0xff }; /* No other message of any protocol starts with this byte. */
    uint8_t mark = NOTICE_MARK, padding[VERSION_NOTICE_BYTES] = {0};
    wire_u8(wire, &mark);
    wire_require(wire, mark == NOTICE_MARK);
    wire_bool(wire, ask);
    wire_text(wire, profile->name, sizeof profile->name);
    wire_text(wire, profile->version, sizeof profile->version);
    wire_raw(wire, padding, sizeof padding - wire->used);
}

void notice_allowance_add(struct notice_allowance *allowance, const struct address *from,
                          size_t message_bytes) {
    if (!address_equal(from, &allowance->address))
        allowance->unanswered_bytes = 0;
    allowance->address = *from;
    allowance->unanswered_bytes += ENVELOPE_BYTES + message_bytes;
}

bool notice_allowance_take(struct notice_allowance *allowance, int64_t now_us) {
    if (allowance->unanswered_bytes < ENVELOPE_BYTES + VERSION_NOTICE_BYTES ||
        rate_limit_wait_us(&allowance->rate, now_us, NOTICE_INTERVAL_US, NOTICE_BURST) > 0)
        return false;
    rate_limit_spend(&allowance->rate, now_us, NOTICE_INTERVAL_US);
    allowance->unanswered_bytes = 0;
    return true;
}
