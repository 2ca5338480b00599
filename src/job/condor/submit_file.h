/* HTCondor submit files, turned into job JSON. */
#pragma once

#include "job/json_file.h"

/* Relative paths start from `folder`; `name` is for errors. Whatever would change the result and
 * is not supported is refused by name. */
json_t *submit_file_read(const char *name, const char *text, const char *folder, GError **error);
