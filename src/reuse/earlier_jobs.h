/* The buyer's earlier jobs, as a source of results. It blocks. */
#pragma once

#include "reuse/matching.h"
#include "store/store.h"

struct seller_list {
    bool only_listed;     /* Or else they are banned. */
    struct bytes sellers; /* Packed ids. */
};

struct earlier_jobs;

/* Borrows its arguments. `snapshot` is from store_open_snapshot. */
struct earlier_jobs *earlier_jobs_new(struct store *snapshot, const struct blobs *blobs);
void earlier_jobs_free(struct earlier_jobs *jobs);

/* Sets `from`, as in struct keyed_job, for a job with these prerequisites. False unless each has
 * succeeded, and the outputs that they give are known. */
bool earlier_jobs_outputs(struct earlier_jobs *jobs, struct bytes prerequisites, struct id *from);
/* Offers their successes, newest job first, while the matching is open. It leaves out those that
 * may be the work of a seller that `allowed` rules out. */
void earlier_jobs_offer(struct earlier_jobs *jobs, const struct seller_list *allowed,
                        struct matching *matching);
