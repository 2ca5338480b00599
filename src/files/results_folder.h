/* Lays a job's results out in a user's folder. It blocks, writes only below that folder and never
 * through a symbolic link, and a file appears whole or not at all.
 *
 *                 `souk run`      `souk fetch`
 *   a plain job   PATH            TASK/files/PATH, TASK/stdout, TASK/stderr
 *   a workflow    DIR/PATH        DIR/PATH, tasks/STEP/TASK/stdout, tasks/STEP/TASK/stderr
 *
 * DIR is the step's. Named streams are at DIR/NAME throughout. If a workflow's output cannot have
 * its place, `fetch` writes it to tasks/STEP/TASK/files/PATH.
 *
 * Of two tasks that made one path, the one that is added first keeps it. Unless the workflow is
 * ordered by `after`, that is also an error: for `run` at once, and for `fetch` at the end. */
#pragma once

#include "files/export.h"
#include "market/row.h"

enum results_layout {
    LAYOUT_RUN,
    /* Files are dated with their run's end, and one that has that date and the right size is left
     * alone. */
    LAYOUT_FETCH,
};

struct results_folder;

/* Borrows the open `folder`, `recipe`, and `counts`, which it adds to. `job` is for messages. */
struct results_folder *results_folder_new(struct files *files, const struct public_key *buyer,
                                          const struct id *job, const struct recipe *recipe,
                                          int folder, enum results_layout layout,
                                          struct export_counts *counts);
void results_folder_free(struct results_folder *results); /* Accepts NULL. */

/* The files may be written later, and the run's manifest must last until results_folder_wait. */
bool results_folder_add(struct results_folder *results, const struct run_row *run, GError **error);
bool results_folder_wait(struct results_folder *results, GError **error);
/* Writes a checkpoint's row as checkpoint/files/PATH, checkpoint/stdout and checkpoint/stderr, in
 * the folder of the task's streams. */
bool results_folder_add_checkpoint(struct results_folder *results, const struct run_row *row,
                                   GError **error);
/* Removes the outputs that an earlier fetch wrote of a run that no longer counts. What the user has
 * added or changed since stays. */
bool results_folder_withdraw(struct results_folder *results, const struct run_row *run,
                             GError **error);
/* The error about two tasks that made one path, which then no longer ends a fetch; or NULL. */
GError *results_folder_take_clash(struct results_folder *results);
/* After the last run has been waited for. */
bool results_folder_finish(struct results_folder *results, GError **error);
