/* Reporting a job's changes to its buyer and standby, and learning from the buyer which tasks are
 * done. The other ends are buyer/follower.h and buyer/standby.h. */
#pragma once

#include "keeper/loading.h"
#include "keeper/query.h"

struct change_feed {
    struct kept_jobs *jobs;
    struct queries *queries;
    const struct loading *loading;
    GTree *waiting; /* By job and key: those that have every change, and wait for more. */
};

void change_feed_init(struct change_feed *feed, struct kept_jobs *jobs, struct queries *queries,
                      const struct loading *loading);
void change_feed_clear(struct change_feed *feed);

void change_feed_on_follow(struct change_feed *feed, struct session *session,
                           const struct message *message);
/* For the flush, once the job's row is saved: answers those that wait, if there is news. */
void change_feed_review(struct change_feed *feed, const struct kept_job *job);
/* Answers all that wait, news or not. */
void change_feed_dismiss(struct change_feed *feed, const struct kept_job *job);
/* Answers those that wait and have yet to hear the setting `failover`. */
void change_feed_on_settings_changed(struct change_feed *feed);
/* Names the jobs that wait for this buyer's confirmation, as it may no longer follow them. */
void change_feed_on_new_link(struct change_feed *feed, const struct session *buyer);
