/* The jobs about which a buyer or standby has to talk to their present or former keeper,
 * and the one link to each such keeper. */
#pragma once

#include "base/member.h"
#include "market/failover_settings.h"
#include "market/job_record.h"
#include "market/outbox.h"

struct remote_jobs {
    struct outbox *outbox;
    const struct failover_settings *settings;
    GTree *by_job; /* And then by keeper. */
    GQueue keepers;
    /* Frees the job's follower, and keeps the job here. The seats stay if its keeper `is_gone`. */
    void (*take_back)(void *owner, const struct job_row *job, bool is_gone);
    void *owner;
};

struct remote_job_handlers {
    /* Sends whatever is due. Called on each new link. */
    void (*send_next)(void *owner);
    void (*on_message)(void *owner, const struct message *message);
    void (*on_down)(void *owner);
    /* The keeper has been out of reach for `absent_us`. May free the job. NULL if a user is waiting
     * for the job: the keeper is then redialled often, and this is called for none of its jobs. */
    void (*on_absent)(void *owner, int64_t absent_us);
    /* As in struct keeper_link_listener. May free the job, and may be NULL. */
    void (*on_silent)(void *owner, int64_t silent_us);
    void (*free)(void *owner);
};

/* Embedded in its owner. A job has at most one for each peer. */
struct remote_job {
    struct remote_name {
        struct id job;
        struct public_key keeper;
    } name;
    struct remote_jobs *all;
    struct remote_keeper *keeper;
    const struct call *call;
    const struct remote_job_handlers *handlers;
    void *owner;
    struct member in_keeper, in_unannounced;
};

void remote_jobs_init(struct remote_jobs *jobs, struct outbox *outbox,
                      const struct failover_settings *settings);
/* Has each job's owner free it. */
void remote_jobs_clear(struct remote_jobs *jobs);
/* One of the job's, or NULL. It has these `handlers`, unless they are NULL. */
struct remote_job *remote_job_find(const struct remote_jobs *jobs, const struct id *id,
                                   const struct remote_job_handlers *handlers);
struct remote_job *remote_job_at(const struct remote_jobs *jobs, const struct id *id,
                                 const struct public_key *keeper);

/* Takes over `call`, and dials the keeper if need be. */
void remote_job_init(struct remote_job *job, struct remote_jobs *jobs, const struct call *call,
                     const struct public_key *keeper, const struct address *address,
                     const struct remote_job_handlers *handlers, void *owner);
void remote_job_clear(struct remote_job *job);

/* LINK_NONE while the link is down. */
link_id remote_job_link(const struct remote_job *job);
bool remote_job_keeper_is_silent(const struct remote_job *job);
/* Has its `on_silent` called from now on. */
void remote_job_watch_silence(struct remote_job *job);
/* Dials its keeper at `address` without further delay, if the link is down. */
void remote_job_dial_now(struct remote_job *job, const struct address *address);
void remote_job_send_next(struct remote_job *job);
/* Fills in the job's id. Does nothing while the link is down. */
void remote_job_send(struct remote_job *job, struct message message);
/* Adds a CHANGE to `page`, unless that is full or the change has a receipt that the buyer did not
 * allow to be signed. */
void remote_job_add_change(const struct remote_job *job, GQueue *page,
                           const struct message *change);
/* The same without checking the receipt. */
void remote_job_add_unchecked_change(const struct remote_job *job, GQueue *page,
                                     const struct message *change);
/* Call it before taking a change into a copy that holds those up to `held`. A feed gives only a
 * row's latest state, so a copy may never see that a task was open again. Its row has to say so, or
 * after a restart its new winner would not be read back. */
void remote_job_reopen_if_remade(const struct remote_job *job, struct job_record *record,
                                 const struct row *change, uint64_t held);
