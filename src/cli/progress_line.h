/* The one line at the bottom of a terminal that shows progress, on standard error. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether standard error is a terminal. */
bool progress_line_is_possible(void);

/* Each draws as much of its line as the terminal's width allows, unless the process is in the
 * background or the cursor is behind some output. `transfer` is as in the API, and may be null. */
void progress_line_draw_transfer(const json_t *transfer);
void progress_line_draw_tasks(double fraction, const char *counts, const json_t *transfer);

/* Call before writing anything else to the terminal. */
void progress_line_erase(void);
/* Whether what was last written has left its line unfinished. */
void progress_line_set_covered(bool covered);
