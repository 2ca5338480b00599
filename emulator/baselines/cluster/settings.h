/* The `cluster` keys. A group of hosts is what one site offers. */
#pragma once

#include "emulator/model/scenario.h"

struct price_change {
    int64_t at_us;
    double price_per_hour;
};

struct site_settings {
    bool has_runtime;
    struct distribution runtime_s; /* In place of the class's, and of the host's speed. */
    int64_t boot_us;
    double bid_per_hour;   /* At a higher price its hosts are taken away. */
    double owned_per_hour; /* By Walker's model; NAN for hosts that are not owned. */
    bool has_price;        /* If not, `owned_per_hour` is the price. */
    struct price_change *changes;
    size_t change_count;
};

struct cluster_settings {
    uint32_t nodes; /* How many hosts to hold. */
    bool cache, resubmit;
    struct site_settings *sites; /* By group. */
};

const void *cluster_settings_read(const struct scenario *scenario, struct section *own);
