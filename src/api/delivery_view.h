/* How far a job's results have got on their way to its --deliver URL. */
#pragma once

#include "api/job_view.h"

/* Whether a result has neither arrived nor been refused for good. */
bool delivery_pending(const struct job_view *job);
/* Whether the last try for some result failed. */
bool delivery_troubled(const struct job_view *job);
/* {"host", "pending", "refused", "error"}, or null for a job that delivers nothing. */
json_t *delivery_json(const struct job_view *job);
