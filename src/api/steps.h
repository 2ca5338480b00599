/* A workflow's steps, and what its tasks wait for, in JSON and in words. */
#pragma once

#include "api/step_tally.h"

/* The tally of a job that names steps. If it is NULL, `resume` is called when there is more. */
const struct step_tally *steps_tally(struct exchange *exchange, const struct job_view *job,
                                     handler *resume);

json_t *task_counts_json(const struct job_view *job, const struct task_counts *counts);
/* Up to `limit` steps, in order. If there are more, those that have failed or run are preferred,
 * and then those that have tasks left. */
json_t *steps_json(const struct job_view *job, const struct step_tally *tally, uint32_t limit);

/* What keeps a queued task from being offered, or NULL if nothing does. Free with g_free. */
char *task_wait_text(const struct job_view *job, const struct step_tally *tally, uint32_t task);
