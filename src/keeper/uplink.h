/* Paces the seats whose inputs this keeper has to send.
 *
 * Seats that are granted together share the keeper's link. They all start late, and each keeps a
 * slot idle until then. So a few go first, and once fetches have been slow, seats are granted only
 * at the rate that the link has been seen to carry. Where that may not be its limit, more are
 * tried. */
#pragma once

#include "keeper/session.h"

/* Each holds inputs up to four times as large as the one before. None waits for a larger band. */
enum { UPLINK_BANDS = 14 };

/* Seats that keep a slot idle while they fetch, and how many sellers have them. */
struct uplink_load {
    uint32_t seats, sellers;
};

/* The fetches that have begun since some time. They prove a rate that the link can carry. */
struct uplink_trial {
    uint64_t number; /* From 1. */
    int64_t began_us, longest_us;
    uint64_t arrived_bytes;
    uint32_t arrived, fetching;
    struct uplink_load peak;
};

struct uplink {
    const struct sessions *sessions;
    void (*on_turn)(void *owner);
    struct timer turn;
    int64_t free_us[UPLINK_BANDS]; /* When it should have sent this band and the smaller ones. */
    struct ranked_queue waiting[UPLINK_BANDS];
    uint32_t probes;            /* Seats that may go out of turn, to try a higher load. */
    int64_t probed_us;          /* When those were last allowed... */
    double probed_bytes_per_us; /* ...and the rate that was known then. */

    uint64_t bytes; /* Of the seats that have not started. */
    struct uplink_load load;

    bool is_brief; /* The last fetch that was timed has not filled the link. */
    struct uplink_trial trial;
    double bytes_per_us;     /* The best rate of any trial... */
    struct uplink_load peak; /* ...and the highest load of one whose fetches were slow. */
    int64_t slow_fetch_us;   /* The longest of those. */
    int64_t forget_us;       /* When these are measured anew. */
};

/* Embedded in a seat. Zeroed, it is not fetching. */
struct uplink_fetch {
    uint64_t bytes, trial;
    int64_t began_us;
    uint32_t *of_seller;
};

/* Embedded in a step. Zeroed, it is not waiting. */
struct uplink_waiter {
    struct ranked_member in_band; /* First, so that a node of the queue leads here. */
    struct ranked_queue *band;
    uint64_t bytes;
};

/* `on_turn` gets the owner of a waiter that should ask again. */
void uplink_init(struct uplink *uplink, const struct sessions *sessions,
                 void (*on_turn)(void *owner));
void uplink_clear(struct uplink *uplink);

/* How many seats may be granted now, if each needs so many bytes. UINT32_MAX while none is paced.
 */
uint32_t uplink_allows(const struct uplink *uplink, uint64_t bytes);
void uplink_wait(struct uplink *uplink, struct uplink_waiter *waiter, void *owner, uint64_t bytes,
                 int32_t priority);
void uplink_stop_waiting(struct uplink_waiter *waiter);
/* The owners of those that need about so many bytes. */
const GQueue *uplink_waiters(const struct uplink *uplink, uint64_t bytes);

/* At a grant. `of_seller` counts its seller's fetches. It is NULL for a seat whose start will not
 * tell how long its fetch took, such as one taken ahead. */
void uplink_begin(struct uplink *uplink, struct uplink_fetch *fetch, uint64_t bytes,
                  uint32_t *of_seller);
/* Does nothing unless it has begun. */
void uplink_end(struct uplink *uplink, struct uplink_fetch *fetch, bool has_arrived);
