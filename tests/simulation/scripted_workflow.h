/* A workflow for a testbed: its graph, and how each of its tasks behaves. */
#pragma once

#include "emulator/virtual/context.h"

enum { FAILING_CODE = 3 };

struct task_script {
    int64_t length_us; /* 0 for its step's estimate. */
    uint64_t output_bytes, temporary_bytes;
    bool fails;
    bool varies;         /* Each run makes other bytes. */
    bool ignores_inputs; /* Its bytes do not depend on those that it reads. */
    bool reused;         /* Only if all that it needs are too. */

    /* These follow from the rest. */
    bool may_run_again; /* After a success, if temporaries are lost. */
    bool may_change;    /* It may then make other bytes. */
    bool is_blocked;    /* It depends on a task that fails. */
    uint64_t reused_answer;
};

struct scripted_workflow {
    const struct task_graph *graph;
    struct task_script tasks[];
};

/* Frees the writer. Its tasks are yet to be scripted. */
struct scripted_workflow *scripted_workflow_new(struct graph_writer *writer, bool has_temporaries);
/* Up to six steps of any shape. Some need `ram_bytes`. */
struct scripted_workflow *scripted_workflow_draw(struct random *random, uint64_t ram_bytes,
                                                 bool may_fail);
/* Fills in what follows from the scripts. */
void scripted_workflow_seal(struct scripted_workflow *workflow);
void scripted_workflow_free(struct scripted_workflow *workflow);

/* The tasks (uint32_t) that this one waits for, whether or not it reads their files. */
GArray *scripted_workflow_needs(const struct scripted_workflow *workflow, uint32_t task);
struct terms scripted_workflow_terms(const struct scripted_workflow *workflow, uint32_t task);

/* Adds a producer's answer to the digest of what a task reads, which starts at 0. */
uint64_t read_digest_extend(uint64_t digest, uint64_t answer);
/* What the task gives when it has read that. `run` tells its runs apart. */
uint64_t scripted_workflow_answer(const struct scripted_workflow *workflow, uint32_t task,
                                  uint64_t read_digest, uint64_t run);
