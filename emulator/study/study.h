/* A document laid out as cells, one for each combination of the swept values, and what their runs
 * have given so far. */
#pragma once

#include "emulator/model/scenario.h"

enum { STUDY_CELLS_MAX = 10000, CELL_RUNS_MAX = 10000 };

struct cell {
    size_t index;              /* In the study. */
    const char *name;          /* From the document's "cells", or NULL. */
    json_t *params, *swept;    /* The second leaves out what its row of "cells" sets. */
    json_t *json;              /* Its scenario, with the swept values set. */
    struct scenario *scenario; /* After study_read_scenarios. */
    uint64_t seed;
    uint32_t runs_min, runs_max;
    double precision;   /* 0 for a fixed number of runs. */
    char *precision_of; /* The figure whose interval it bounds. */

    json_t *outcomes;          /* From world_run, by run; null for those still to come. */
    uint32_t runs_in;          /* How many from the first on are in. */
    json_t *series;            /* The sums of those runs' series, */
    double arrived;            /* of their arrivals, */
    GArray *precision_values;  /* and each one's value of `precision_of`. */
    json_t *summary, *details; /* Once it has enough runs, these replace `outcomes`. */
};

struct study {
    json_t *document;
    const char *version; /* Of the souk that made its runs. */
    struct section *root;
    const char *name, *description; /* May be NULL. */
    bool per_job;                   /* Whether each run writes its tasks' rows. */
    bool overlay;                   /* Whether each cell's first run writes its overlay. */
    struct cell *cells;
    size_t cell_count;
};

struct study *study_new(json_t *document, GError **error);
void study_free(struct study *study); /* Accepts NULL. */
typedef struct study Study;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Study, study_free)

/* Checks every cell's scenario and loads its files. Merging finished runs does without. */
bool study_read_scenarios(struct study *study, const struct scheduler *const *schedulers,
                          GError **error);

/* Once every cell has its summary: what results.json holds. */
json_t *study_results(const struct study *study);

/* The first run has the cell's own seed. All cells with one seed share the others too. */
uint64_t cell_run_seed(const struct cell *cell, uint32_t run);
/* How many pieces it is dealt out to shards in. */
static inline uint32_t cell_shard_units(const struct cell *cell) {
    return cell->precision > 0 ? 1 : cell->runs_min;
}
bool cell_has_run(const struct cell *cell, uint32_t run);
/* Runs may come in any order, twice, or after the cell is done: the summary is the same. It may
 * change `outcome`. */
void cell_add_run(struct cell *cell, uint32_t run, json_t *outcome);

/* Such as "mac 3, cooldown 120". */
char *params_describe(const json_t *params);
/* A parameter's value as plain text. */
char *param_text(const json_t *value);
/* The same for people, with a file's path cut to its folder and name. */
char *param_label(const json_t *value);
