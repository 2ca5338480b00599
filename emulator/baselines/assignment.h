/* A task assigned to a machine: its input is transferred, it runs, and its output is transferred
 * back. It then succeeds or, past its deadline, expires. */
#pragma once

#include "emulator/baselines/staging.h"

/* Embedded in the machine, which sets the first five and must not move in memory. */
struct assignment {
    struct world *world;
    struct staging *staging; /* If NULL, the plan says how long its files take. */
    const struct host *host;
    void (*ended)(void *owner, struct work_task *task); /* The task has settled. */
    void *owner;

    struct work_task *task; /* NULL while no task is assigned. */
    struct work_run run;
    int64_t outbound_us;
    struct staged_files files;
    struct event step;
};

struct assignment_plan {
    uint32_t cores;
    double speed;
    int64_t inbound_us, outbound_us;
};

void assignment_start(struct assignment *assignment, struct work_task *task,
                      struct assignment_plan plan);
/* Returns the task, still open, or NULL if there was none. */
struct work_task *assignment_abort(struct assignment *assignment);

/* The last step alone, for a scheduler that makes the transfers itself: the output of the ended run
 * has arrived. */
void assignment_settle(struct world *world, const struct work_run *run);
