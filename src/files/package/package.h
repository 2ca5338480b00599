/* A package: a job's recipe and the list of its local inputs. Its head, whose hash the call names,
 * is small; it holds the body, or names it as a blob. */
#pragma once

#include "files/package/tree.h"
#include "job/recipe.h"
#include "market/task_graph.h"

enum { PACKAGE_INLINE_BYTES_MAX = 32 * 1024, PACKAGE_BODY_BYTES_MAX = 512 << 20 };
#define PACKAGE_DATE_S_MAX (INT64_C(1) << 36)

/* The entries that were captured for one input. The first is the input itself, and the others'
 * paths start there. */
struct package_source {
    const char *name; /* As in struct task_input. */
    uint32_t first, count;
};

/* Read-only once it is complete, and so safe on any thread. */
struct package {
    GBytes *head, *body;
    struct data_ref body_ref;
    struct recipe *recipe;
    struct tree tree;
    struct package_source *sources; /* In byte order of their names. */
    uint32_t source_count;
    struct id *blob_ids;     /* Sorted. */
    bool undated;            /* Format 1: all its entries are given one date. */
    uint64_t *dates_wall_us; /* When each entry was last modified. */
    uint64_t newest_wall_us;
    /* Of a workflow, for each node: how many tasks the longest chain that ends there has. */
    uint32_t *generations;
    uint32_t last_generation;
};

struct package_parts {
    const struct recipe *recipe;
    struct bytes tree;
    GArray *sources; /* Of struct package_source. See package_sort_sources. */
    uint64_t *dates_wall_us;
    uint32_t entry_count;
};

/* Puts them in the order that a package has them in. */
void package_sort_sources(GArray *sources);
/* Blocks. Returns the head, or NULL, and adds what the head and body take to `bytes`. */
GBytes *package_write(struct blob_batch *batch, const struct package_parts *parts, uint64_t *bytes,
                      GError **error);

/* Both are strict, and need package_clear even if they fail. The first takes over `head`, and
 * checks that it is the one that `key` names. The second takes over `body`. */
bool package_read_head(struct package *package, GBytes *head, const struct blob_key *key,
                       GError **error);
bool package_read_body(struct package *package, GBytes *body, GError **error);
void package_clear(struct package *package);
/* A list of bound inputs (files/bind.h) is held as a package that has only `body_ref`, `body` and
 * `tree`. This is as package_read_body. */
bool package_read_list(struct package *package, GBytes *list, GError **error);

/* The dates that inputs get on every seller. A file of a later generation is newer, and all are
 * newer than the package's own. Bound inputs count as generation 0, and are as new as those. */
int64_t package_entry_date(const struct package *package, uint32_t entry);
int64_t package_made_date(const struct package *package, uint32_t generation);

/* The tree in a body, without parsing the recipe. */
struct bytes package_tree_bytes(struct bytes body);

/* Whether a job's own call tells the truth about the package. */
bool package_check_terms(const struct package *package, const struct call *call, GError **error);
/* The same for the call of a seat, which in a workflow must have the terms of the task's step. */
bool package_check_seat(const struct package *package, const struct call *call, uint32_t task,
                        GError **error);
/* The terms of the task's step, or else the call's. They borrow from both. */
struct terms package_task_terms(const struct package *package, const struct call *call,
                                uint32_t task);
/* NULL if there is none. */
const struct package_source *package_find_source(const struct package *package, const char *name);
bool package_names_blob(const struct package *package, const struct id *id);
