/* Turns a job's steps into its recipe and graph. */
#pragma once

#include "job/job.h"

/* `job` has its job-wide fields. `fields` is `json` as field_values_read gives it. An error about
 * one step starts with "step NAME: ". */
bool workflow_read(struct job *job, const struct vocabulary *vocabulary, const json_t *json,
                   const json_t *fields, GError **error);
