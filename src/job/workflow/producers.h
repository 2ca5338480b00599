/* Which tasks an input comes from. docs/workflows.md gives the rules. */
#pragma once

#include "job/workflow/makers.h"
#include "job/workflow/needs.h"

enum input_origin {
    ORIGIN_DISK,
    ORIGIN_UNKNOWN, /* Steps whose outputs are "*" if they make it, or else the disk. */
    ORIGIN_MATCHES, /* Tasks that declare paths in it, or globs that overlap it. */
    ORIGIN_HOLDER,  /* A task that declares it, or a folder above it. */
};

struct input_producers {
    enum input_origin origin;
    bool same_for_step; /* Any other task of the step would get the same answer. */
};

struct producers;

/* All three outlive it. A path that only may overlap an input (path_index.h) counts, with
 * `sure_first`, only if no other does. */
struct producers *producers_new(const struct workflow_file *workflow, const struct makers *makers,
                                struct needs *needs, bool sure_first);
void producers_free(struct producers *producers);

/* Appends to `nodes` (uint32_t) those that `reader` gets `path` from. Ask for a step's tasks
 * together. */
bool producers_find(struct producers *producers, struct maker reader, const char *path,
                    GArray *nodes, struct input_producers *found, GError **error);
/* Whether `sure_first` would have changed an answer. */
bool producers_were_unsure(const struct producers *producers);
