/* Standing by for another buyer's job: keeping a copy of its record and files, and becoming its
 * keeper if the present one falls silent. The other end is keeper/replication.h.
 *
 * The copy is a mirror. Its row's `sequence` is the last change that it holds, and its `collected`
 * is the buyer's position. It checks changes against the call, but leaves receipts' signatures to
 * the buyer. When the job has ended, the row's `command` is COMMAND_DISCARD until the buyer has
 * collected it, and the standby stays at work for that long. */
#pragma once

#include "buyer/remote_job.h"

/* A STAND_BY message whose delegations have been checked. `stored` is the job's row, or NULL. */
void standby_start(struct remote_jobs *jobs, const struct job_row *offered,
                   const struct job_row *stored);
void standby_restore(struct remote_jobs *jobs, const struct job_row *job, bool from_backup);
/* Whether it is at work on the job, and has reached its keeper. Its copy may not have a row yet. */
bool standby_is_following(const struct remote_jobs *jobs, const struct id *job);
/* The job's buyer needs the copy no longer. */
void standby_release(struct remote_jobs *jobs, const struct id *job,
                     const struct public_key *buyer);
void standby_on_answer(struct remote_jobs *jobs, const struct public_key *from,
                       const struct message *message);
