/* tasks.csv: a row for each task of a job. It appears whole or not at all. */
#pragma once

#include "api/job_view.h"
#include "job/recipe.h"

struct task_csv;

/* Appends a first row: `task`, the job's columns, and then `headings`, which ends with NULL. A
 * column that shares its name with another of these gets the prefix `value_`. */
void task_csv_headings(GString *out, const struct recipe *recipe, const char *const *headings);

/* Borrows the open `folder`, whose path is `folder_path`. Copies what it needs of `recipe`. */
struct task_csv *task_csv_new(int folder, const char *folder_path, const struct recipe *recipe,
                              GError **error);
void task_csv_free(struct task_csv *csv); /* Accepts NULL. */

/* Takes every task, in order. */
void task_csv_add(struct task_csv *csv, const struct job_view *job, const struct task_view *task);
/* Blocks, on any thread. Writes the rows added so far, and if `last` puts the file in place. */
bool task_csv_write(struct task_csv *csv, bool last, GError **error);
