/* The keeper's side of standing by. It finds a standby for each job that names any, and holds back
 * receipts and news for the buyer until that standby has them too. So whatever another peer has
 * heard survives the loss of this one. A standby that falls behind is not waited for. The other end
 * is buyer/standby.h. */
#pragma once

#include "keeper/bidder.h"

struct replications {
    struct keeper_context *context;
    struct sessions *sessions;
    GTree *by_job;
    /* A job's `standby` has changed. */
    void (*on_change)(void *owner, const struct id *job);
    void *owner;
};

void replications_init(struct replications *all, struct sessions *sessions,
                       void (*on_change)(void *owner, const struct id *job), void *owner);
void replications_clear(struct replications *all);

/* For a job that has been taken up, and is durable. Does nothing if it has no standby. */
void replication_start(struct replications *all, const struct job_row *job);
/* The job has ended with this row. Its replication ends once the standby has that. */
void replication_finish(struct replications *all, const struct job_row *job);
/* Sends all that is held back, and ends at once. */
void replication_stop(struct replications *all, const struct id *job);

/* Sends the message once the standby has change `sequence`. A job's messages keep their order. */
void replication_send(struct replications *all, const struct session *to, uint64_t sequence,
                      const struct message *message);

/* A standby holds every change up to `since`, of the `latest` that there are. */
void replication_on_follow(struct replications *all, const struct id *job,
                           const struct session *standby, uint64_t since, uint64_t latest);
/* A KEEPS message that names no later keeper. */
void replication_on_answer(struct replications *all, const struct public_key *from,
                           const struct message *message);
struct standby_report replication_report(const struct replications *all, const struct id *job);
