/* What a user does to jobs that exist, and to the ledger. Each function calls `done` exactly once,
 * perhaps at once: with an error, or when the change can be read from the store. */
#pragma once

#include "daemon/deliveries.h"
#include "daemon/selling.h"
#include "store/clearing.h"

/* The parts that commands act on, all borrowed. It must last until every `done` has been called. */
struct commands {
    struct loop *loop;
    struct journal *journal;
    struct deliveries *deliveries;
    struct clearing *clearing;
    struct selling *selling;
    const struct public_key *self;
    const char *home;
};

void commands_give(const struct commands *commands, const struct id *job, enum job_command command,
                   done_callback *done, void *owner);
/* As peer_amend. What `request` points to must last until `done`. */
void commands_amend(const struct commands *commands, const struct id *job,
                    const struct amendment_request *request, done_callback *done, void *owner);
/* Takes a struct commands. Nobody waits for it, so a failure is only logged. */
job_canceller commands_cancel;
void commands_take_back(const struct commands *commands, const struct id *job, done_callback *done,
                        void *owner);
/* Tries at once the job's deliveries that have failed, also those refused for good. */
void commands_deliver_again(const struct commands *commands, const struct id *job,
                            done_callback *done, void *owner);
/* As store_mark_fetched. With a NULL `done`, it goes into a commit that is made anyway. */
void commands_mark_fetched(const struct commands *commands, const struct id *job, uint64_t sequence,
                           done_callback *done, void *owner);
/* Deletes an ended job and its files. Its receipts stay in the ledger. */
void commands_forget(const struct commands *commands, const struct id *job, done_callback *done,
                     void *owner);
/* As store_add_settlement. */
void commands_settle(const struct commands *commands, const struct id *peer, int64_t credits,
                     done_callback *done, void *owner);

/* For commands that are written in other files. */
void commands_refuse(done_callback *done, void *owner, enum souk_error code, const char *message);
/* Answers and returns NULL unless the job is this buyer's, and a change to it can be saved. */
struct loaded_job *commands_own_job(const struct commands *commands, const struct id *id,
                                    done_callback *done, void *owner);
/* Calls `done` once the core has read the job, and its change to it is committed. */
void commands_await_core(const struct commands *commands, const struct id *job, done_callback *done,
                         void *owner);
