/* The peer's counters, in Prometheus's text format. */
#pragma once

#include "files/files.h"
#include "net/network.h"
#include "net/profile.h"
#include "peer/peer.h"
#include "store/journal.h"

struct metrics_sources {
    const struct profile *own;
    struct peer *peer;
    const struct journal *journal;
    const struct network *network;
    const struct files *files;
};

/* Free it with g_free. */
char *metrics_text(const struct metrics_sources *sources);
