/* The counts of a job's or a step's tasks, in words and in tables. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Free each text with g_free. `tasks` and `status` are as in the API. */

/* "7 succeeded (3 reused), 1 failed". */
char *tally_text(const json_t *tasks);
/* "1 of 5 tasks failed, and 3 were skipped: task a/1 exited with status 1". */
char *tally_failure_text(const json_t *tasks, const json_t *failed_task);
/* Appends ", align 3/8" for each step that has a task running. */
void tally_append_running_steps(GString *line, const json_t *status);
/* A row for each of the status's steps, if it has any. */
void tally_print_steps(const json_t *status);
