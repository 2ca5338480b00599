/* The nodes that an HTCondor DAG file describes. Nothing here looks at the disk. */
#pragma once

#include "job/condor/refusals.h"
#include "job/condor/submit_file.h"

/* One PARENT line can make an edge for every pair of nodes, so the file's size is no bound. */
enum { DAG_EDGES_MAX = 4000000 };

struct dag_category {
    const char *name;
    unsigned max_jobs, line; /* Both are 0 without a MAXJOBS line. */
};

/* Each `line` is that of the command that counts, or 0 if there is none. */
struct dag_settings {
    unsigned retries, retries_line;
    int32_t priority;
    unsigned priority_line;
    const struct dag_category *category;
    unsigned category_line;
    GArray *variables; /* Of struct submit_variable, in the file's order. May be NULL. */
};

struct dag_node {
    const char *name, *file, *dir;
    unsigned line;      /* Of its JOB command. */
    GPtrArray *parents; /* Of struct dag_node, perhaps with repeats. */
    struct dag_settings own;
};

struct dag;

/* Whether the first statement of `text` is a command of DAG files. */
bool dag_is_likely(const char *text);

/* Whatever cannot be obeyed is added to `refusals`, and then the nodes may be incomplete. */
struct dag *dag_parse(const char *text, struct refusals *refusals);
void dag_free(struct dag *dag);

/* In the order of their JOB commands. */
const GPtrArray *dag_nodes(const struct dag *dag);
const struct dag_settings *dag_all_nodes(const struct dag *dag);
