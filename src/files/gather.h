/* A finished run's streams and declared outputs become its result's manifest. */
#pragma once

#include "files/batch.h"
#include "files/task_files.h"

/* As task_files_gather. Returns the manifest's bytes, which `result` borrows. */
GBytes *gather_result(struct batch *batch, char *const *outputs,
                      const struct gather_request *request, struct result *result);
