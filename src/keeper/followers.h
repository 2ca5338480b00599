/* Reporting a job's changes to its buyer, and learning from the buyer which tasks are done. */
#pragma once

#include "keeper/loading.h"
#include "keeper/query.h"

struct followers {
    struct kept_jobs *jobs;
    struct queries *queries;
    const struct loading *loading;
    GTree *waiting; /* By job: the buyers that have every change, and wait for more. */
};

void followers_init(struct followers *followers, struct kept_jobs *jobs, struct queries *queries,
                    const struct loading *loading);
void followers_clear(struct followers *followers);

void followers_on_follow(struct followers *followers, struct session *session,
                         const struct message *message);
/* For the flush, once the job's row is saved: answers a buyer that waits, if there is news. */
void followers_review(struct followers *followers, const struct kept_job *job);
/* Names the jobs that wait for this buyer's confirmation, as it may no longer follow them. */
void followers_on_new_link(struct followers *followers, const struct session *buyer);
