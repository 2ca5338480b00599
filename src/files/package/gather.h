/* A finished run's streams and declared outputs become its result's manifest. */
#pragma once

#include "files/package/untouched.h"

/* As task_files_gather, passing over what is `untouched`, which may be NULL. Returns the manifest's
 * bytes, which `result` borrows. */
GBytes *gather_result(struct blob_batch *batch, char *const *outputs,
                      const struct untouched *untouched, const struct gather_request *request,
                      struct result *result);
