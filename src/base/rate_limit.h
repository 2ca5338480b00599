/* A leaky bucket: something may happen once an interval on average, and `burst` times at once. */
#pragma once

#include "base/env.h"

/* Zeroed, it allows a whole burst. */
struct rate_limit {
    int64_t drained_us;
};

/* How long until it may happen again; 0 if it may now. */
static inline int64_t rate_limit_wait_us(const struct rate_limit *limit, int64_t now_us,
                                         int64_t interval_us, int64_t burst) {
    int64_t wait_us = limit->drained_us - now_us - (burst - 1) * interval_us;
    return wait_us > 0 ? wait_us : 0;
}

static inline void rate_limit_spend(struct rate_limit *limit, int64_t now_us, int64_t interval_us) {
    limit->drained_us = (limit->drained_us > now_us ? limit->drained_us : now_us) + interval_us;
}
