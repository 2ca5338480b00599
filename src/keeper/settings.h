/* What a keeper's owner decides. */
#pragma once

#include "base/env.h"

struct keeper_settings {
    bool keep_for_others;
    int64_t lease_us; /* The longest that a silent seller holds up a task. */

    /* All three are off in the paper's market. */
    bool stop_losers; /* At the award, rather than at their own end. */
    bool next_seat;   /* Open links are offered further work, and a request is for a whole kind. */
    bool refill;      /* MAC bounds a task's live seats, rather than all that it was ever given. */
};
