/* The comparisons of schedulers, as plain text for the terminal and the page. */
#pragma once

#include "emulator/report/view.h"

/* An array of {"text": a sentence or two, "table": rows as in view_table, or absent}. */
json_t *significance_notes(const struct view *view);
