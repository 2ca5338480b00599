/* The dependencies between the stages of workflows. Job N of a class with "after" arrives once job
 * N of each of those classes has ended. It fails without running unless they all succeeded. */
#pragma once

#include "emulator/model/job.h"

struct workflows;

struct workflows *workflows_new(void);
void workflows_free(struct workflows *workflows);

/* Keeps a later stage of a workflow that the scheduler has taken whole, and frees it in the end
 * unless it has arrived. */
void workflows_note_taken(struct workflows *workflows, struct work_job *job);
void workflows_forget_taken(struct workflows *workflows, struct work_job *job); /* Frees it. */
/* That job, or NULL. */
struct work_job *workflows_taken(const struct workflows *workflows, const struct work_class *stage,
                                 uint32_t number);
/* Adds to a stage's inputs the temporaries of the jobs that it waited for, which must have ended.
 */
void workflows_add_temporaries(const struct workflows *workflows, struct work_job *job);

/* The last task has settled of a job that a later stage waits for. */
void workflows_note_end(struct workflows *workflows, struct work_job *job);
/* NULL unless `last` was the last job that `stage` waited for. Then returns the one among those
 * jobs whose workflow began first. */
const struct work_job *workflows_predecessor(const struct workflows *workflows,
                                             const struct work_class *stage,
                                             const struct work_job *last);
/* Whether all the jobs that `job` waited for succeeded. They must have ended. */
bool workflows_may_run(const struct workflows *workflows, const struct work_job *job);
