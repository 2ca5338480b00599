/* Writes a workflow's graph. It keeps the edges few, by putting a join for tasks that are needed
 * together. */
#pragma once

#include "job/workflow/steps.h"
#include "market/task_graph.h"

struct needs;

struct needs *needs_new(const struct workflow_file *workflow);
/* Frees `needs`. As graph_writer_finish. */
const struct task_graph *needs_finish(struct needs *needs, GArray *cycle);
void needs_free(struct needs *needs);

/* The node that stands for all of a step's tasks. */
uint32_t needs_step_node(struct needs *needs, uint32_t step);
/* Replaces the tasks among `nodes` (uint32_t), if there are several, by a join. */
void needs_join(struct needs *needs, GArray *nodes);
void needs_add(struct needs *needs, uint32_t task, const GArray *nodes, bool reads);
/* Fails once there are more edges than a graph can have. */
bool needs_check_size(const struct needs *needs, GError **error);
