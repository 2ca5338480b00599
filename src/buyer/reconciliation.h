/* Settling up with a job's former keeper, whenever it is seen again. If the job was taken back, the
 * buyer has it cancelled, and books the receipts that it had not collected. In any case it tells
 * the keeper that it has everything, so that the job can be cleared away there. A reconciliation
 * frees itself when that is confirmed, or when it gives up on the keeper. */
#pragma once

#include "buyer/remote_job.h"

/* `job` is the row as it was with that keeper. It has no follower. */
void reconciliation_open(struct remote_jobs *jobs, const struct job_row *job, bool taken_back);
void reconciliation_restore(struct remote_jobs *jobs, const struct reconciliation_row *row);
/* The same with the job's other successors of an epoch below `before`. Any may have taken over
 * unseen, or may still be standing by. Those that are `paused` say nothing until they are resumed,
 * or until a restart. */
void reconciliation_open_with_others(struct remote_jobs *jobs, const struct job_row *job,
                                     uint32_t before, bool paused);
void reconciliation_resume(struct remote_jobs *jobs, const struct job_row *job);
/* Closes those with the job's standbys, which are needed again. */
void reconciliation_spare_standbys(struct remote_jobs *jobs, const struct job_row *job);
/* Closes those with its standbys and its keeper, for a follower to take their place. */
void reconciliation_close_if_open(struct remote_jobs *jobs, const struct job_row *job);
