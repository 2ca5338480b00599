/* Read-only views of the state that the core holds only in memory. */
#pragma once

#include "market/driver.h"

struct seat_view {
    const struct call *call;
    uint32_t task, run;
    struct public_key other; /* The seller for a kept seat, the keeper for a held one. */
    link_id link;
    bool started, suspended;
};
typedef void seat_visitor(void *owner, const struct seat_view *seat);

/* What another peer may read of one job. */
enum files_access {
    FILES_ACCESS_NONE,
    /* The blob that was asked about, and its chunks' hashes: a partner in that blob's swarm. */
    FILES_ACCESS_BLOB,

    /* The package and the files that it names: a seller with a seat, or the keeper of our job. */
    FILES_ACCESS_INPUTS,
    /* Results and live output too: the job's buyer, or the keeper of our seat or claim. */
    FILES_ACCESS_RESULTS,
};

struct files_grant {
    enum files_access access;
    struct public_key buyer; /* From the job's call, as is `package`. */
    struct id package;
    bool spare_only;   /* The asker gets only the bandwidth that others leave idle. */
    struct blob bound; /* The job's bound inputs, which count as part of its package. */
};

struct peer_counters {
    uint64_t messages_malformed, messages_unknown, messages_forged, results_unasked, calls_stale;
    uint64_t seats_granted, seats_lapsed, seats_yielded, runs_started;
};
