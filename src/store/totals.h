/* Sums of what jobs cost and how long they took. `job` is a job's number (store/jobs.h). */
#pragma once

#include "store/store.h"

struct time_totals {
    int64_t paid_runs, succeeded_tasks; /* Without the reused ones. */
    int64_t reused_tasks, skipped_tasks;
    double queue_s, execution_s; /* Summed over the paid runs. */
    double permanence_s;         /* Summed over the tasks that succeeded. */
};

/* Zeroed for a job that is unknown. */
struct time_totals store_job_times(struct store *store, int64_t job);

/* Starts zeroed. */
struct job_totals {
    int64_t jobs, tasks, runs, paid;
    struct time_totals times;
    double wasted_s; /* In runs that ended unpaid. */
    /* The first submission, and the last end; a job that is open counts as ending now. */
    int64_t first_wall_us, last_wall_us;
    int64_t last_job;
};

void store_add_job_totals(struct store *store, int64_t job, struct job_totals *totals);
/* Adds up to `limit` of this buyer's jobs after `last_job`. Returns whether there may be more. */
bool store_add_own_totals(struct store *store, int limit, struct job_totals *totals);

/* Looks at up to `limit` tasks that changed after `*sequence`, which it moves on, and visits those
 * that ran and succeeded, in the order that they did. Returns whether there may be more. */
bool store_visit_permanences(struct store *store, int64_t job, int64_t *sequence, int limit,
                             void (*visit)(void *owner, double permanence_s), void *owner);
