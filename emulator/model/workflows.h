/* The dependencies between the stages of workflows. Job N of a class with "after" arrives once job
 * N of each of those classes has ended. It fails without running unless they all succeeded. */
#pragma once

#include "emulator/model/job.h"

struct workflows;

struct workflows *workflows_new(void);
void workflows_free(struct workflows *workflows);

/* The last task has settled of a job that a later stage waits for. */
void workflows_note_end(struct workflows *workflows, struct work_job *job);
/* NULL unless `last` was the last job that `stage` waited for. Then returns the one among those
 * jobs whose workflow began first. */
const struct work_job *workflows_predecessor(const struct workflows *workflows,
                                             const struct work_class *stage,
                                             const struct work_job *last);
/* Whether all the jobs that `job` waited for succeeded. They must have ended. */
bool workflows_may_run(const struct workflows *workflows, const struct work_job *job);
