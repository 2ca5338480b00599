/* The limits on how many tasks of a workflow's groups are at work. A task needs a place in its
 * group before it is offered, and places go by priority. */
#pragma once

#include "market/task_graph.h"

struct task_groups;

/* `graph` outlives it. */
struct task_groups *task_groups_new(const struct task_graph *graph);
void task_groups_free(struct task_groups *groups);

/* Whether the task has a place or needs none. If not, it waits for one. A task that is `at_work`
 * already, as after a restart, gets its place at once. */
bool task_groups_ask(struct task_groups *groups, uint32_t task, bool at_work);
/* Gives up its place, or its wait for one. */
void task_groups_leave(struct task_groups *groups, uint32_t task);
/* Gives a free place to a task that waits. False if there is none. */
bool task_groups_admit_next(struct task_groups *groups, uint32_t *task);
