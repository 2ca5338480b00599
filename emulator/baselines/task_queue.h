/* One queue, first come first served, in front of all hosts. A task goes to the open host that has
 * had room for longest: its input travels, it runs, and its output travels back. */
#pragma once

#include "emulator/model/job.h"

struct task_queue_rules {
    bool resubmit; /* A task whose host closes starts again at the front, and does not fail. */
    const struct host *file_server; /* If NULL, each job's files are at its buyer. */
    bool forgets_shared;            /* A job's shared input travels again for each run. */
    void *owner;
    /* May be NULL. Whether the host needs no copy of the task's own input. */
    bool (*has_input)(void *owner, const struct work_job *job, const struct host *host);
    /* May be NULL. Returns how long the run takes. */
    int64_t (*started)(void *owner, const struct work_run *run);
};

/* Every host starts closed. */
struct task_queue *task_queue_new(struct world *world, struct task_queue_rules rules);
void task_queue_free(struct task_queue *queue);

/* Refuses a job that fits no host. */
void task_queue_add(struct task_queue *queue, struct work_job *job);
/* A seller that closes loses its tasks. */
void task_queue_set_open(struct task_queue *queue, const struct host *host, bool open);
