/* Checks the market's guarantees from outside the core: from the rows that peers commit, the runs
 * that machines really finish, and the seats that peers say they hold. */
#pragma once

#include "emulator/virtual/swarm.h"

struct audited_task {
    enum task_state state;
    uint32_t shown_run, winners;
};

struct audited_run {
    struct run_row row; /* Without its manifest and receipt. */
    uint64_t answer;
};

/* What one node has committed about one job. */
struct book {
    struct job_row job; /* Without its bytes. */
    struct terms terms; /* Likewise. */
    bool has_job;
    bool just_taken_back; /* Its totals are still the former keeper's. */
    GArray *tasks;        /* struct audited_task */
    GHashTable *runs;     /* Number to struct audited_run. */
    uint64_t paid, overspent;
    bool reconciliation; /* With a former keeper, and not yet closed. */
};

struct audit;

struct audit *audit_new(struct swarm *swarm);
void audit_free(struct audit *audit);

/* The first violation, or NULL. */
const char *audit_failure(const struct audit *audit);
void audit_fail(struct audit *audit, const char *format, ...) G_GNUC_PRINTF(2, 3);

void audit_row_committed(struct audit *audit, struct node *node, const struct row *row);
void audit_run_finished(struct audit *audit, const struct node *node, const struct id *job,
                        uint32_t task, uint64_t answer);
void audit_turn_ended(struct audit *audit, struct node *node);

/* NULL until the node has committed the job. */
const struct book *audit_book(const struct audit *audit, const struct node *node,
                              const struct id *job);
/* By the receipts that the node has committed. */
uint64_t audit_earned(const struct audit *audit, const struct node *seller);
/* Why the market is not at rest, with every seat and claim closed and every receipt held by its
 * seller and its buyer. NULL if it is. */
const char *audit_unfinished_business(const struct audit *audit);
