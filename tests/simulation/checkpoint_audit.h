/* Follows what each checkpoint descends from, and checks who goes on from it and who holds it. */
#pragma once

#include "tests/simulation/audit.h"

/* What a run's work rests on, and so what its checkpoints hold. */
struct ancestry {
    struct id job;
    uint32_t task;
    uint64_t sellers; /* A bit for each node whose work is in it. */
    uint64_t read;    /* A digest of the other tasks' files that its first run read. */
    uint64_t lie;     /* Added to the answer of every run that goes on from it. */
    bool spoilt;      /* A run from it fails at once. */
};

struct checkpoint_audit;

struct checkpoint_audit *checkpoint_audit_new(struct testnet *testnet, struct audit *audit);
void checkpoint_audit_free(struct checkpoint_audit *checkpoints);

/* `lie` is the run's own. Makes the plan follow from the checkpoint that it goes on from. */
struct ancestry checkpoint_audit_run_starting(struct checkpoint_audit *checkpoints,
                                              const struct node *node,
                                              const struct run_request *request,
                                              struct run_plan *plan, uint64_t lie);
/* Returns the checkpoint's note. */
uint64_t checkpoint_audit_taken(struct checkpoint_audit *checkpoints, struct ancestry ancestry);
void checkpoint_audit_collected(struct checkpoint_audit *checkpoints, const struct node *node,
                                const struct collected_files *files);
/* After audit_row_committed. */
void checkpoint_audit_row_committed(struct checkpoint_audit *checkpoints, const struct node *node,
                                    const struct row *row);

struct checkpoint_rows {
    uint32_t all, with_files, rejected;
};

/* Of the task, as that book has them. */
struct checkpoint_rows checkpoint_rows_of(const struct book *book, uint32_t task);
