/* The paths and globs that a workflow's tasks declare, searched by an input's path or glob. All are
 * as path_inside gives them. A search looks only at those that start or end as the input does. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum path_relation {
    PATH_HOLDS_INPUT, /* It spells the input, or a folder above it. */
    PATH_IN_INPUT,    /* The input takes it, as in path_covers. */
    /* Only a run can tell: it is a glob that overlaps the input, or the input is a glob that would
     * reach into it if it were a folder. */
    PATH_MAY_OVERLAP,
};

struct path_match {
    uint32_t path;
    enum path_relation relation;
};

struct path_index;

struct path_index *path_index_new(void);
void path_index_free(struct path_index *index);
/* Paths are numbered from 0, and equal ones get one number. Add all before the first search. */
uint32_t path_index_add(struct path_index *index, const char *text);
uint32_t path_index_count(const struct path_index *index);
const char *path_index_text(const struct path_index *index, uint32_t path);

/* These replace the contents of `matches` (struct path_match). The first finds only those with
 * PATH_HOLDS_INPUT. The second fails once all searches together have taken far more than linear
 * time. */
void path_index_find_holders(const struct path_index *index, const char *input, GArray *matches);
bool path_index_find(struct path_index *index, const char *input, GArray *matches);
