/* The earlier results that a new job takes, on their way into its package. It blocks. */
#pragma once

#include "files/capture.h"
#include "market/task_graph.h"

struct taken_results;

/* Borrows both. The package's recipe has a graph. */
struct taken_results *taken_results_new(struct blob_batch *batch, const struct package *package);
void taken_results_free(struct taken_results *taken);

/* A result_taker. It takes a result only if the store has all its files, and pins those. */
bool taken_results_add(void *taken, uint32_t task, struct result *result);
uint32_t taken_results_count(const struct taken_results *taken);

/* The package's graph with these results. NULL past a limit. */
const struct task_graph *taken_results_graph(struct taken_results *taken, GError **error);
/* The package's tree with their blobs, so that its keeper fetches and keeps them. Each gets an
 * entry that belongs to no source, so no seller does. Brings the draft's counts up to date. */
GBytes *taken_results_tree(struct taken_results *taken, struct package_draft *draft,
                           GError **error);
