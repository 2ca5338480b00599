/* Explains a cycle among a workflow's tasks. */
#pragma once

#include "job/workflow/makers.h"

/* `cycle` is as from task_graph_open. Returns false. */
bool cycle_fail(const struct workflow_file *workflow, const struct makers *makers,
                const GArray *cycle, GError **error);
