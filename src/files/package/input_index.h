/* Finds the inputs of one task that take a made path (job/workflow/made_path.h), without trying
 * each of them. A task may have as many inputs as its producers have files. */
#pragma once

#include "files/package/tree.h"
#include "job/recipe.h"

/* Borrows the task. */
struct input_index *input_index_new(const struct task *task);
void input_index_free(struct input_index *index); /* Accepts NULL. */

/* `place` is as from made_path_place. */
typedef void taker_visitor(void *owner, const struct task_input *input, const char *place);
/* Returns whether any input takes the path. `visit` may be NULL. */
bool input_index_find(const struct input_index *index, const char *made, taker_visitor *visit,
                      void *owner);

struct entry_range {
    uint32_t first, end;
};
/* The ranges of a result's tree that hold all that the inputs could take, as an array of struct
 * entry_range. They may overlap. `dir` is that of the result's step. */
GArray *input_index_narrow(const struct input_index *index, const char *dir,
                           const struct tree *tree);
