/* Holding a job back until its prerequisites have succeeded and its inputs are bound. */
#pragma once

#include "keeper/step.h"

/* For the flush: begins to check a job that is not ready. */
void readiness_review(struct kept_job *job);
/* Why a job is not ready. */
struct wait_reason readiness_reason(const struct kept_job *job);
/* The job's buyer says that every prerequisite has succeeded, and names the inputs it has bound. */
void readiness_on_ready(struct kept_job *job, link_id buyer, const struct blob *bound);
/* Before the job is freed. */
void readiness_forget_job(struct kept_job *job);
