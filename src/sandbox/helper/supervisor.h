/* Sees one run through: starts its command, carries its output, holds it to its limits, kills what
 * it leaves behind, and reports. */
#pragma once

#include "sandbox/protocol.h"

struct assignment {
    struct order order;
    int strings, channel; /* The descriptors that came with it. */
    const char *runs;     /* Where its folder is. */
    bool confined;        /* This process is the run's own pid 1. */
    char *const *late_mounts;
};

/* Closes the assignment's descriptors. A `report` that has already failed is just sent. */
void supervise(const struct assignment *assignment, struct report *report);
