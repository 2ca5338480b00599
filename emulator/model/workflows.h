/* Classes that are stages of a workflow. Job N of a class with "after" arrives once job N of each
 * of those classes has ended, and fails unrun unless they all succeeded. For the model's own files.
 */
#pragma once

#include "emulator/model/workload.h"

/* The job's last task has settled. Schedulers hear of its successors from events of their own. */
void workflows_note_end(struct world *world, struct work_job *job);
void workflows_free(struct world *world);

/* In workload.c: the job with that number, which takes its buyer and its place in the measurements
 * from `before`. No scheduler is told. */
struct work_job *workload_submit_stage(struct world *world, const struct work_class *class,
                                       const struct work_job *before);
