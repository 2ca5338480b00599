/* What the terminal and the page both show of a study's results, as plain text. */
#pragma once

#include "emulator/model/section.h"
#include "emulator/study/summary.h"
#include "util/json_file.h"

struct view {
    const char *version;
    const json_t *scenario, *cells, *details, *best_macs, *comparisons;
    json_t *varying;     /* For each parameter that differs between cells, its values in order. */
    json_t *fixed;       /* The other parameters. */
    bool rows_are_named; /* The scenario has several rows of "cells", each with a name. */
};

struct view view_of(const json_t *results);
void view_clear(struct view *view);

const json_t *cell_param(const json_t *cell, const char *key);
/* Whether the cell's name is shown in place of this parameter, as it is for all that a named row of
 * "cells" sets. */
bool view_is_named_for(const struct view *view, const char *key);
/* The parameters that distinguish the cell from the others, as text. It leaves out `except` and
 * `also_except`, which may be NULL. */
char *view_label(const struct view *view, const json_t *cell, const char *except,
                 const char *also_except);

/* Whether any cell has a value for it. */
bool view_has_figure(const struct view *view, const char *name, bool above_zero);

/* The main table: an array of rows, the first the headings, each an array of strings. */
json_t *view_table(const struct view *view);
/* The same with a row for every figure and a column for every cell. */
json_t *view_all_figures(const struct view *view);
/* Sentences, as an array of strings: the best MAC, and whatever a reader should be warned of. */
json_t *view_findings(const struct view *view);
