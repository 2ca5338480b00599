/* tasks.csv: a row for each task of a job. It appears whole or not at all. */
#pragma once

#include "api/job_view.h"
#include "job/recipe.h"

struct task_csv;

/* The columns of values in a table of a job's tasks. In a workflow they are those of all its steps,
 * and steps share a column that has the same name. */
struct value_columns;

/* Borrows `recipe`. */
struct value_columns *value_columns_new(const struct recipe *recipe);
void value_columns_free(struct value_columns *columns); /* Accepts NULL. */
/* Appends a first row: `task`, these columns, and then `headings`, which ends with NULL. A
 * column that shares its name with another of these gets the prefix `value_`. */
void value_columns_write_headings(const struct value_columns *columns, GString *out,
                                  const char *const *headings);
/* The start of a task's row: its name and its values. It frees the texts that are added to it. */
GPtrArray *value_columns_start_row(const struct value_columns *columns, uint32_t index);

/* Borrows the open `folder`, whose path is `folder_path`. Borrows `recipe` too. */
struct task_csv *task_csv_new(int folder, const char *folder_path, const struct recipe *recipe,
                              GError **error);
void task_csv_free(struct task_csv *csv); /* Accepts NULL. */

/* Takes every task, in order. */
void task_csv_add(struct task_csv *csv, const struct job_view *job, const struct task_view *task);
/* Blocks, on any thread. Writes the rows added so far, and if `last` puts the file in place. */
bool task_csv_write(struct task_csv *csv, bool last, GError **error);
