/* The files that a run leaves, and that a workflow's later tasks read. A run's outputs are one
 * blob, and so are its temporaries. Both are named by the run's answer. */
#pragma once

#include "emulator/virtual/node.h"

/* Its `held_bytes` is left out where it is 0. */
struct emulated_manifest {
    uint64_t answer, held_bytes;
};

/* What a run of that plan reports if it ends by itself. It borrows from `manifest`. */
struct result manifest_result(const struct terms *terms, const struct run_plan *plan,
                              struct emulated_manifest *manifest);
/* 0 if it has no manifest. */
uint64_t manifest_answer(const struct result *result);
/* Whether `made` and `held_bytes` follow from its manifest. */
bool manifest_matches(const struct terms *terms, const struct result *result);
struct made_files manifest_files(const struct id *job, uint32_t task, const struct result *result);
