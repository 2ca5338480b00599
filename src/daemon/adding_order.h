/* Adds tasks to an open job, cancels some, or closes it (docs/open-jobs.md). */
#pragma once

#include "daemon/commands.h"

/* All that it points to must last until `done`. */
struct adding_order {
    struct addition_request request; /* What is left of it, if it takes several commits. */
    /* The index that the first task is to have, or NO_TASK for the next, which is then put here.
     * Tasks that the job has already are passed over, so an order can be repeated. */
    uint32_t first;
    /* Of struct blob: files for later tasks. Those that are released come first. */
    const GArray *released, *held;
    uint64_t new_bytes; /* Of the inputs that it brings. */
};

/* Calls `done` as the functions of commands.h do. */
void adding_order_apply(const struct commands *commands, const struct id *job,
                        struct adding_order *order, done_callback *done, void *owner);
