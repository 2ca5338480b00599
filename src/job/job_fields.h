/* The second step from JSON to a job, which each step of a workflow takes too. */
#pragma once

#include "job/job.h"

/* `fields` is as from field_values_read, and gains those that the others imply. If it has "steps",
 * only the job-wide fields are taken, and "each" becomes "values". */
struct job *job_from_fields(const struct vocabulary *vocabulary, json_t *fields,
                            int64_t now_wall_us, GError **error);
