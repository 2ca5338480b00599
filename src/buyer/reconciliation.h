/* Settling up with a job's former keeper, whenever it is seen again. If the job was taken back, the
 * buyer has it cancelled, and books the receipts that it had not collected. In any case it tells
 * the keeper that it has everything, so that the job can be cleared away there. A reconciliation
 * frees itself when that is confirmed, or when it gives up on the keeper. */
#pragma once

#include "buyer/remote_job.h"

/* `job` is the row as it was with that keeper, and has no other remote job. */
void reconciliation_open(struct remote_jobs *jobs, const struct job_row *job, bool taken_back);
void reconciliation_restore(struct remote_jobs *jobs, const struct reconciliation_row *row);
/* Closes the job's reconciliation, if it has one, for a follower to take its place. */
void reconciliation_close_if_open(struct remote_jobs *jobs, const struct id *job);
