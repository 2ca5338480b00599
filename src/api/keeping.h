/* Who keeps a job, who would take over, and what a change of keeper has cost. */
#pragma once

#include "api/job_view.h"

bool job_is_kept_here(const struct job_view *job);
/* Whether the job goes on while this machine is off. */
bool job_may_sleep(const struct job_view *job);
/* Null if the job has no standby left, or has ended. */
json_t *standby_json(const struct job_view *job);
/* The members of a job's status that tell of all this. */
json_t *keeping_json(const struct job_view *job);
/* What will happen by itself now that the job's keeper is silent, or NULL if nothing will. Free it
 * with g_free. */
char *failover_text(const struct job_view *job);
