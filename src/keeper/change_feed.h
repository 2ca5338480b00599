/* Reporting a job's changes to its buyer, and learning from the buyer which tasks are done. The
 * other end is buyer/follower.h. */
#pragma once

#include "keeper/loading.h"
#include "keeper/query.h"

struct change_feed {
    struct kept_jobs *jobs;
    struct queries *queries;
    const struct loading *loading;
    GTree *waiting; /* By job: the buyers that have every change, and wait for more. */
};

void change_feed_init(struct change_feed *feed, struct kept_jobs *jobs, struct queries *queries,
                      const struct loading *loading);
void change_feed_clear(struct change_feed *feed);

void change_feed_on_follow(struct change_feed *feed, struct session *session,
                           const struct message *message);
/* For the flush, once the job's row is saved: answers a buyer that waits, if there is news. */
void change_feed_review(struct change_feed *feed, const struct kept_job *job);
/* Names the jobs that wait for this buyer's confirmation, as it may no longer follow them. */
void change_feed_on_new_link(struct change_feed *feed, const struct session *buyer);
