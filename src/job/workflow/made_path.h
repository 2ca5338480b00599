/* Which files of other tasks an input takes, and where it puts them.
 *
 * A made path starts at the workflow's folder: it is the `dir` of a task's step, followed by a path
 * in the task's outputs or temporaries, or by the name of its stdout or stderr. An input takes the
 * path that it spells, the paths that it matches as a shell's glob, and all that is in those.
 * Standard input takes only the path that it spells.
 *
 * A task is offered the files of all its task_graph_producers. With "order": "after", a step's
 * tasks are numbered after those of its ancestors, so the last producer of a path is the nearest.
 */
#pragma once

#include "job/recipe.h"

/* Where `made` goes in the working folder, or NULL if `input` does not take it. The place is "."
 * for a folder whose contents go into the working folder itself, and "" for standard input. The
 * result points into `made`, or is a constant. */
const char *made_path_place(const struct task_input *input, const char *made);

/* The made path of one of a task's own paths. Free with g_free. */
char *made_path_of(const char *dir, const char *path);
