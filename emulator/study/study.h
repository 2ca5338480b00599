/* A document laid out as cells, one for each combination of the swept values, and what their runs
 * have given so far. */
#pragma once

#include "emulator/study/cell.h"

enum { STUDY_CELLS_MAX = 10000 };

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

/* Checks every cell's scenario and loads its files. Merging finished runs does not need this. */
bool study_read_scenarios(struct study *study, const struct scheduler *const *schedulers,
                          GError **error);
