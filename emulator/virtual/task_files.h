/* The files that a run leaves, and that a workflow's later tasks read. A run's outputs are one
 * blob, and so are its temporaries. Both are named by the run's answer. */
#pragma once

#include "emulator/virtual/node.h"

/* Its `held_bytes` is left out where it is 0. */
struct emulated_manifest {
    uint64_t answer, held_bytes;
};

/* What a run of that plan reports if it ends by itself. It borrows from `manifest`. */
struct result task_files_result(const struct terms *terms, const struct run_plan *plan,
                                struct emulated_manifest *manifest);
/* 0 if it has no manifest. */
uint64_t task_files_answer(const struct result *result);
/* Whether `made` and `held_bytes` follow from its manifest. */
bool task_files_match(const struct terms *terms, const struct result *result);
struct task_files task_files_of(const struct id *job, uint32_t task, const struct result *result);

/* Whether the task reads files of other tasks. */
bool task_files_are_read_by(const struct node *node, const struct run_request *request);
/* Asks the keeper which those are (struct task_files). NULL if it refuses or cannot be reached. */
GArray *task_files_list(const struct node *node, const struct run_request *request);

/* The function of struct market_driver. `context` is the node. */
void virtual_read_graph(void *context, ticket effect, const struct call *call);
