/* Why a job waits, and how its deliveries stand. */
#pragma once

#include "api/job_view.h"
#include "store/delivery_queue.h"

/* Why its tasks are not running or its results not arriving, in words; or null. */
json_t *waiting_json(const struct job_view *job, const struct transfer_report *transfer);
/* Why a task of it that could run has no seat. */
json_t *ready_task_waiting_json(const struct job_view *job);

/* Only a job's buyer delivers its results, so elsewhere these give 0, NULL and null. */
struct delivery_counts count_deliveries(const struct job_view *job);
/* Why the last try for some result failed, or NULL. Free with g_free. */
char *delivery_error(const struct job_view *job);
json_t *delivery_json(const struct job_view *job);
