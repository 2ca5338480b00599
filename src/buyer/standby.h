/* Standing by for another buyer's job: keeping a copy of its record and files, and becoming its
 * keeper if the present one falls silent. The other end is keeper/replication.h.
 *
 * The copy is a mirror. Its row's `sequence` is the last change that it holds, and its `collected`
 * is the buyer's position. It checks changes against the call, but leaves receipts' signatures to
 * the buyer. */
#pragma once

#include "buyer/remote_job.h"

/* A STAND_BY message whose delegations have been checked. `stored` is the job's row, or NULL. */
void standby_start(struct remote_jobs *jobs, const struct job_row *offered,
                   const struct job_row *stored);
void standby_restore(struct remote_jobs *jobs, const struct job_row *job);
/* Whether it is at work on the job. Its copy may not have a row yet. */
bool standby_is_following(const struct remote_jobs *jobs, const struct id *job);
/* The job's buyer needs the copy no longer. */
void standby_release(struct remote_jobs *jobs, const struct id *job,
                     const struct public_key *buyer);
void standby_on_answer(struct remote_jobs *jobs, const struct public_key *from,
                       const struct message *message);
/* Makes this peer the keeper of a job whose copy it holds, also of one that has ended. */
void standby_take_over(struct remote_jobs *jobs, const struct job_row *job);
