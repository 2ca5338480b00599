/* Why a job waits. The reason follows from the job's present state, so it cannot go stale. */
#pragma once

#include "keeper/job.h"

/* For the flush: puts the reason into the job's row. */
void waiting_review(struct kept_job *job);
