/* Matches earlier results with the tasks of a new job. A task is matched only once all that it
 * waits for is, and takes the first result that was offered under its key. So results can be
 * offered in one pass, newest first, in time that is linear in them and in the job. It blocks. */
#pragma once

#include "market/result.h"
#include "reuse/task_keys.h"

struct matching;

/* Returns false if the task cannot have this result after all. Otherwise it has set `made`. */
typedef bool result_taker(void *owner, uint32_t task, struct result *result);

/* The job has a graph. What it borrows outlives the matching. */
struct matching *matching_new(const struct keyed_job *job, result_taker *take, void *owner);
void matching_free(struct matching *matching);

/* Whether any further result could be taken. */
bool matching_is_open(const struct matching *matching);
/* Whether any task has this as the first word of its command. */
bool matching_has_program(const struct matching *matching, const char *program);
/* Offers the result of a task of an earlier job, which has these `keys`. */
void matching_offer(struct matching *matching, struct task_keys *keys, uint32_t task,
                    const struct result *result);

/* Whether a result that was accepted under the `earlier` terms is good enough for `wanted`: its
 * award rule was no weaker, and its seller met each requirement. */
bool terms_vouch_for(const struct terms *earlier, const struct terms *wanted);
