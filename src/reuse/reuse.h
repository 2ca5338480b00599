/* --reuse: as a job's package is sealed, its tasks take the results of equal ones that this buyer
 * still holds. docs/workflows.md has the rules. */
#pragma once

#include "files/capture.h"
#include "job/job.h"
#include "store/store.h"

struct reuse;

/* What a job's description comes to once its names are looked up, as in struct job_row. */
struct reuse_limits {
    bool only_listed;
    struct bytes sellers, prerequisites;
};

/* Copies `limits`. `job` outlives it. */
struct reuse *reuse_new(struct store *store, struct job *job, const struct reuse_limits *limits);
void reuse_free(struct reuse *reuse); /* Accepts NULL. */

/* For the job's capture. If anything is reused, it makes the job's `terms` those of a workflow. */
struct package_editor reuse_editor(struct reuse *reuse);

/* The tasks that are not going to run, and what they would have cost. That leaves out a reused one
 * whose temporaries may have to be made again for a task that runs. */
struct reuse_saving {
    uint32_t tasks;
    uint64_t credits;
};

/* These are for after the capture. The graph is NULL for a plain job that reuses nothing. */
const struct task_graph *reuse_graph(const struct reuse *reuse);
struct reuse_saving reuse_of_step(const struct reuse *reuse, uint32_t index);
struct reuse_saving reuse_of_job(const struct reuse *reuse);
