/* Answers a request that reads every task of a job. Batches of tasks are read on the event loop and
 * written out on a worker's thread, so a million tasks hold up nobody. */
#pragma once

#include "api/job_view.h"
#include "job/recipe.h"

/* Each is given the exchange's `state`. One that sets the scan's `error` ends it with that answer.
 */
struct task_scan_steps {
    void (*begin)(void *state); /* Once the recipe is known. */
    task_visitor *visit;        /* For each task, in order unless the scan has an `order`. */
    /* On a worker's thread, after each batch. */
    void (*write)(void *state, bool last);
    void (*finish)(void *state); /* It answers, or calls task_scan_backwards. */
};

struct task_scan {
    struct exchange *exchange;
    const struct task_scan_steps *steps;
    struct files *files;
    struct job_view job;
    const struct recipe *recipe;
    uint32_t *order;      /* The tasks as they are to be visited, or NULL. */
    uint32_t next, count; /* How many have been, and are to be. */
    GError *error;
};

/* `scan` is part of the exchange's `state`, whose `free_state` calls task_scan_clear. */
void task_scan_start(struct task_scan *scan, struct exchange *exchange,
                     const struct task_scan_steps *steps);
/* Scans a workflow again, now with each task before those that it needs. `left_out` has a flag
 * for each task. */
void task_scan_backwards(struct task_scan *scan, const bool *left_out);
void task_scan_clear(struct task_scan *scan);

/* Decodes a copy of a task_view's `shown_row`. The run borrows the bytes. */
struct run_row task_scan_run(GBytes *row);
