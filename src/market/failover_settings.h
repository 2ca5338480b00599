/* What an owner decides about replacing keepers. */
#pragma once

#include "base/env.h"

struct failover_settings {
    int64_t failover_us;   /* How long a keeper may be silent. 0 if the owner has not said. */
    bool stands_by;        /* For other buyers' jobs. */
    bool buyer_takes_over; /* Its own jobs, while it can be reached and no standby does. */
};
