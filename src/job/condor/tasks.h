/* Gathers the tasks that a submit file queues, and finds the one job that describes them all. */
#pragma once

#include "job/condor/commands.h"

/* What stands for a task's number, when one task is read in place of a whole array. */
#define TASK_NUMBER_MARK "\1"

struct tasks;

/* Borrows `folder`. */
struct tasks *tasks_new(const char *folder);
void tasks_free(struct tasks *tasks);
size_t tasks_count(const struct tasks *tasks);

/* Adds the task that `macros` now describe. Its queue item has these `values` for `names`. */
bool tasks_add(struct tasks *tasks, const struct macros *macros, char *const *names,
               char *const *values, GError **error);

/* A job with a row of values for each task. There must be at least one. */
json_t *tasks_to_job(const struct tasks *tasks);
/* A job of `count` tasks like the only one added, with their numbers in place of the mark. NULL if
 * an array cannot say that. */
json_t *tasks_to_array_job(const struct tasks *tasks, size_t count);
