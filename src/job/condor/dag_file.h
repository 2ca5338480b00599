/* HTCondor DAG files, turned into workflow JSON with a step for each node. */
#pragma once

#include "util/json_file.h"

/* Reads the nodes' submit files too. Relative paths start from `folder`; `name` is for errors. The
 * message of `error` has a line for each thing that is refused. */
json_t *dag_file_read(const char *name, const char *text, const char *folder, GError **error);
