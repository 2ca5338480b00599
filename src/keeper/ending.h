/* How a job ends: with its last task, by being cancelled, or at its deadline. */
#pragma once

#include "keeper/step.h"

/* Grants no more seats and stops the runs. The job ends as `state` once their sellers have
 * delivered what they had printed, or have had a few seconds to. */
void ending_begin(struct kept_job *job, enum job_state state);
/* The same without that wait. A job that is already ending keeps its state. */
void ending_force(struct kept_job *job, enum job_state state);
/* Begins to end the job if its deadline has passed. */
void ending_check_deadline(struct kept_job *job);
/* For the flush: ends the job if nothing is left to wait for. */
void ending_review(struct kept_job *job);
/* Checks the deadlines that are due. */
void ending_tick(struct kept_jobs *jobs);
