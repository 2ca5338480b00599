/* What the core shows of its passing state. */
#pragma once

#include "market/driver.h"

struct seat_view {
    const struct call *call;
    uint32_t task, run;
    struct public_key other; /* The seller for a kept seat, the keeper for a held one. */
    link_id link;
    bool started;
};
typedef void seat_visitor(void *owner, const struct seat_view *seat);

struct peer_counters {
    uint64_t messages_malformed, messages_unknown, messages_forged, results_unasked, calls_stale;
    uint64_t seats_granted, seats_lapsed, seats_yielded, runs_started;
};
