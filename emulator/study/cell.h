/* One combination of the swept values: its scenario, how often to run it, and the summary of its
 * runs. */
#pragma once

#include "emulator/model/scenario.h"

enum { CELL_RUNS_MAX = 10000 };
#define SEED_MAX ((INT64_C(1) << 53) - 1) /* What any reader of JSON holds exactly. */

struct cell {
    size_t index;              /* In the study. */
    const char *name;          /* From the document's "cells", or NULL. */
    json_t *params, *swept;    /* `swept` omits those that its row of "cells" sets. */
    json_t *json;              /* Its scenario, with the swept values set. */
    struct scenario *scenario; /* After study_read_scenarios. */
    uint64_t seed;
    uint32_t runs_min, runs_max;
    double precision;   /* 0 for a fixed number of runs. */
    char *precision_of; /* The figure whose interval it bounds. */

    /* Only cell_add_run changes these. The two objects are NULL until there are enough runs. */
    struct cell_samples *samples;
    uint32_t runs_in; /* Runs 0 to `runs_in` - 1 are counted. */
    json_t *summary;  /* An entry of "cells" in the results. */
    json_t *details;  /* An entry of "details": seeds, defaults, each run's figures, mean series. */
};

/* Sets up a zeroed cell to take runs. The caller fills in the rest. */
void cell_init(struct cell *cell, size_t index);
/* Frees all that the cell points to, except `name`. Accepts a zeroed cell. */
void cell_clear(struct cell *cell);

/* The first run has the cell's own seed. All cells with one seed share the others too. */
uint64_t cell_run_seed(const struct cell *cell, uint32_t run);
/* How many units of work it makes for shards: one for each run, or one in all with a precision. */
static inline uint32_t cell_shard_units(const struct cell *cell) {
    return cell->precision > 0 ? 1 : cell->runs_min;
}
bool cell_has_run(const struct cell *cell, uint32_t run);
/* Runs may come in any order, twice, or after the cell is done: the summary is the same. It may
 * change `outcome`. */
void cell_add_run(struct cell *cell, uint32_t run, json_t *outcome);
