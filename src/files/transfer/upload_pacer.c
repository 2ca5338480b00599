#include "files/transfer/upload_pacer.h"

#include "files/transfer/frame.h"

/* How far the limit lets sending run ahead, so that a late timer loses no bandwidth. */
#define BURST_US (50 * MILLISECOND_US)
/* Longer than the pause between a reply and the request that it sets off. */
#define QUIET_US (200 * MILLISECOND_US)
/* Open requests whose links have taken nothing for this long hold nobody up. */
#define STALLED_US (3 * SECOND_US)
/* Extra seats take turns at one part this often, so that their requests do not time out. */
#define TRICKLE_US (100 * MILLISECOND_US)

/* A link does not wait out its own pause: a seller prefetches as soon as its run has its inputs. */
static bool is_busy(const struct upload_pacer *pacer, uint64_t link, int64_t now_us) {
    if (pacer->first_links > 0)
        return now_us - pacer->first_us < STALLED_US;
    int64_t first_us = link == pacer->first_link ? pacer->other_first_us : pacer->first_us;
    return first_us > 0 && now_us - first_us < QUIET_US;
}

static int64_t cost_us(size_t size, uint64_t bytes_per_s) {
    return (int64_t)(size * SECOND_US / MAX(bytes_per_s, 1));
}

size_t upload_pacer_allows(const struct upload_pacer *pacer, struct upload_class class, size_t size,
                           uint64_t limit_bytes_per_s, int64_t now_us) {
    bool trickles = class.spare_only && is_busy(pacer, class.link, now_us);
    if ((trickles && now_us - pacer->trickle_us < TRICKLE_US) ||
        (class.limited && pacer->limited_until_us > now_us + BURST_US))
        return 0;
    if (trickles || (class.limited && cost_us(size, limit_bytes_per_s) > BURST_US))
        return MIN(size, (size_t)PART_BYTES);
    return size;
}

void upload_pacer_note_sent(struct upload_pacer *pacer, struct upload_class class, size_t size,
                            uint64_t limit_bytes_per_s, int64_t now_us) {
    if (class.limited)
        pacer->limited_until_us =
            MAX(pacer->limited_until_us, now_us) + cost_us(size, limit_bytes_per_s);
    if (class.spare_only) {
        pacer->trickle_us = now_us;
        return;
    }
    if (class.link != pacer->first_link)
        pacer->other_first_us = pacer->first_us;
    pacer->first_link = class.link;
    pacer->first_us = now_us;
}
