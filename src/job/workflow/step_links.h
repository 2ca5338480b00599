/* A graph of tasks, summed up as a graph of steps. */
#pragma once

#include "market/task_graph.h"

/* For each step, an array of the other steps (uint32_t) that one of its tasks needs. Steps can need
 * each other where no task does. Once there are `links_max`, later steps get only one each. */
GPtrArray *step_links_find(const struct task_graph *graph, size_t links_max);
