/* HTCondor submit files, turned into job JSON. */
#pragma once

#include "util/json_file.h"

/* Relative paths start from `folder`; `name` is for errors. The message of `error` has a line for
 * each thing that is refused. */
json_t *submit_file_read(const char *name, const char *text, const char *folder, GError **error);
