/* One task's trip to a machine: its input travels, it runs, its output travels back, and it
 * succeeds or, past its deadline, expires. */
#pragma once

#include "emulator/model/world.h"

/* Embedded in the machine, which sets the first four and must not move in memory. */
struct errand {
    struct world *world;
    const struct host *host;
    void (*ended)(void *owner, struct work_task *task); /* It has settled; the errand is free. */
    void *owner;

    struct work_task *task; /* NULL while it is free. */
    struct work_run run;
    int64_t outbound_us;
    struct event step;
};

struct errand_plan {
    uint32_t cores;
    double speed;
    int64_t inbound_us, outbound_us;
};

void errand_start(struct errand *errand, struct work_task *task, struct errand_plan plan);
/* Returns the task, still open, or NULL if there was none. */
struct work_task *errand_abort(struct errand *errand);

/* The last step alone, for a trip that is made in another way: the ended run's output is back. */
void errand_settle(struct world *world, const struct work_run *run);
