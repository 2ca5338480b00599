/* Taking a job from its buyer: checking the call, fetching the inputs, and admitting it. While the
 * inputs arrive or are synced, the job is already on offer, as a provisional one (see job.h). */
#pragma once

#include "keeper/loading.h"
#include "keeper/query.h"

/* Takes a job out of every part of the keeper, and frees it. */
typedef void job_dropper(void *owner, struct kept_job *job);

struct hand_overs {
    struct kept_jobs *jobs;
    struct queries *queries;
    struct loading *loading;
    GTree *by_job; /* Those under way. */
    job_dropper *drop;
    void *owner;
};

void hand_overs_init(struct hand_overs *hand_overs, struct kept_jobs *jobs, struct queries *queries,
                     struct loading *loading, job_dropper *drop, void *owner);
/* Clear the queries first. */
void hand_overs_clear(struct hand_overs *hand_overs);

/* A hand-over can be repeated at any time, even after the job has ended. */
void hand_overs_on_message(struct hand_overs *hand_overs, struct session *session,
                           const struct message *message);
/* Drops the job's hand-over, if one is under way and the session is its buyer's. */
void hand_overs_cancel(struct hand_overs *hand_overs, const struct id *job,
                       const struct session *session);
