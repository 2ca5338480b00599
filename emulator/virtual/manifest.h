/* The files that a run leaves, and that a workflow's later tasks read. A run's outputs are one
 * blob, and so are its temporaries. Both are named by the run's answer. */
#pragma once

#include "emulator/virtual/node.h"

/* Fields at its end are left out where they are 0. */
struct emulated_manifest {
    uint64_t answer, held_bytes;
    struct emulated_checkpoint checkpoint;
};

/* What a run of that plan reports if it ends by itself. It borrows from `manifest`. */
struct result manifest_result(const struct terms *terms, const struct run_plan *plan,
                              struct emulated_manifest *manifest);
/* Adds a checkpoint of `bytes` to a result, which then borrows from `manifest`. */
void manifest_add_checkpoint(struct result *result, struct emulated_manifest *manifest,
                             struct emulated_checkpoint checkpoint, uint64_t bytes);
struct emulated_checkpoint manifest_checkpoint(const struct result *result);
/* 0 if it has no manifest. */
uint64_t manifest_answer(const struct result *result);
/* Whether `made`, `held_bytes` and `has_checkpoint` follow from its manifest. */
bool manifest_matches(const struct terms *terms, const struct result *result);
struct made_files manifest_files(const struct id *job, uint32_t task, const struct result *result);
