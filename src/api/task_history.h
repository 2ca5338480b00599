/* A task's runs in JSON, each with the sellers whose checkpoints it went on from. */
#pragma once

#include "api/job_view.h"

json_t *task_history_json(const struct job_view *job, uint32_t index);
