/* The keys of "avocloudy". */
#pragma once

#include "emulator/model/scenario.h"

/* Loads are the share of a period for which virtual machines were busy. */
struct data_centre_settings {
    int64_t period_us;
    double vm_share, resize_share; /* Of the host's cores, and so of its memory. */
    double start_above, resize_above, stop_below;
};

struct avocloudy_group {
    uint32_t queue_max; /* For each virtual machine, counting the running task. */
    bool gives_notice;  /* Before it leaves, it hands its tasks back. */
    const struct data_centre_settings *data_centre; /* NULL for a desktop. */
};

struct avocloudy_settings {
    uint32_t neighbours, contacts_max, attempts_max, referrals;
    double estimate_error, miss_tolerance, internet_bytes_per_s;
    bool self_first, resubmit;
    int64_t scout_period_us;
    uint32_t scout_hops, hunter_hops;
    struct avocloudy_group *groups;
};

enum { ANT_HOPS_MAX = 256 };

const void *avocloudy_read(const struct scenario *scenario, struct section *own);
