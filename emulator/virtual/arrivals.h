/* The packages that a keeper is still fetching from their buyers. It can pass on only the part that
 * it has. All blobs of a package are taken to arrive side by side, each from its start. */
#pragma once

#include "emulator/virtual/node.h"

/* Embedded in its owner. Zeroed, it is not listed. */
struct arrival {
    GList in_node;
    struct id job;
    double share;    /* Of the package, from 0 to 1. The owner raises it. */
    int64_t step_us; /* The least time between two such changes. */
};

void arrival_begin(struct node *keeper, struct arrival *arrival);
void arrival_end(struct node *keeper, struct arrival *arrival);
/* 0 if the keeper has that share of the job's package, and otherwise how soon to ask again. */
int64_t arrival_wait_us(const struct node *keeper, const struct id *job, double share);
