/* Which seller holds the temporaries of which task of a workflow. None of this is saved: a seller
 * says what it holds on each new link. */
#pragma once

#include "keeper/job.h"

struct holding_seller {
    struct public_key seller;
    int64_t missed_us;   /* When it was first needed and had no link; NEVER_US since it spoke. */
    uint32_t mishaps;    /* How often it has lost temporaries of this job, however many at once. */
    bool lost_since_win; /* One since it last made any. */
};

/* The seller has just made the task's temporaries. */
void holders_note(struct kept_job *job, uint32_t task, const struct public_key *seller);
/* A HOLDING message. `job` is NULL if it is not open here. */
void holders_on_holding(struct kept_job *job, const struct session *session,
                        const struct message *message);
/* NULL if no seller is known to hold them. */
struct holding_seller *holder_of(const struct kept_job *job, uint32_t task);
/* Whether the seller has made any of the job's temporaries, or has said that it holds some. */
bool holders_include(const struct kept_job *job, const struct public_key *seller);
uint32_t holders_count_mishaps(const struct kept_job *job, const struct public_key *seller);
/* The task's holder has failed to deliver, which costs it reputation. */
void holders_note_loss(struct kept_job *job, uint32_t task);
/* Tells the task's holder, if it has one, that its temporaries may go. */
void holders_release(struct kept_job *job, uint32_t task);
/* The same for every task. */
void holders_release_all(const struct kept_job *job);
void holders_tell_all(const struct kept_job *job, const struct message *message);
void holders_free(struct kept_job *job);
