/* Which tasks of a workflow declare which made paths (made_path.h). */
#pragma once

#include "job/workflow/ancestors.h"
#include "job/workflow/path_index.h"
#include "job/workflow/steps.h"

/* In place of a task: the step's outputs are "*", so each of its tasks may make any path or none.
 */
#define ANY_TASK UINT32_MAX

struct maker {
    uint32_t step, task;
};

struct makers {
    struct path_index *paths;
    struct ancestors *ancestors; /* NULL unless only `after` orders the steps. */
    /* The makers of path p are at starts[p] up to starts[p + 1], in order of their steps' ranks. */
    uint32_t *starts;
    struct maker *items;
    uint32_t *ranks; /* NULL without `ancestors`. */
};

/* Where paths give the order, this refuses two tasks that make one path. `makers` needs clearing
 * even then. */
bool makers_find(struct makers *makers, const struct workflow_file *workflow, GError **error);
void makers_clear(struct makers *makers);

static inline struct span makers_of(const struct makers *makers, uint32_t path) {
    return (struct span){makers->starts[path], makers->starts[path + 1]};
}

/* Whether a task declares this file of the workflow's folder, other than by "*". */
bool makers_declare(const struct makers *makers, const char *file);
/* A maker, outside `step`, of something that the input at `path` could take; or NULL. Those with
 * ANY_TASK count only `with_any`. */
const struct maker *makers_of_input(const struct makers *makers, const char *path, uint32_t step,
                                    bool with_any);
