/* The buyer's state in memory, shared by its files and by nobody else: the peers that keep jobs for
 * it, and its business with each. */
#pragma once

#include "base/member.h"
#include "buyer/buyer.h"
#include "market/keeper_link.h"

struct buyer {
    struct outbox *outbox;
    GTree *dealings; /* By job. */
    GQueue agents;
};

/* A peer that keeps jobs for this one, or has done. It lasts while there are dealings with it. */
struct agent {
    struct buyer *buyer;
    struct keeper_link link;
    struct member in_buyer;
    GQueue dealings;
    GQueue unspoken; /* Dealings that this link has yet to hear of. */
    struct timer next_batch;
    bool has_spoken;         /* On the present link. */
    int64_t absent_since_us; /* The end of the last link, or the start of the latest dealing. */
};

struct dealing_handlers {
    /* Says whatever is due. Called on each new link. */
    void (*speak)(void *owner);
    void (*on_message)(void *owner, const struct message *message);
    void (*on_down)(void *owner);
    /* The keeper has been sought in vain for so long. May free the dealing. NULL for one that
     * somebody waits for: while there is any such, this is not called and dialling stays quick. */
    void (*on_absent)(void *owner, int64_t absent_us);
    void (*free)(void *owner);
};

/* Unfinished business about one job, embedded in its owner. A job has at most one. */
struct dealing {
    struct agent *agent;
    const struct call *call;
    const struct dealing_handlers *handlers;
    void *owner;
    struct member in_agent, in_unspoken;
};

/* Takes over `call`, and dials the keeper if need be. */
void dealing_init(struct dealing *dealing, struct buyer *buyer, const struct call *call,
                  const struct public_key *keeper, const struct address *address,
                  const struct dealing_handlers *handlers, void *owner);
void dealing_clear(struct dealing *dealing);
struct dealing *dealing_find(const struct buyer *buyer, const struct id *job);

static inline struct outbox *dealing_outbox(const struct dealing *dealing) {
    return dealing->agent->buyer->outbox;
}

void dealing_speak(struct dealing *dealing);
/* Fills in the job. Does nothing while the line is down. */
void dealing_send(struct dealing *dealing, struct message message);
/* Whether a task's or run's row is of this job, and any receipt in it is one that the buyer
 * allowed. That much a keeper cannot lie about. */
bool dealing_accepts_change(const struct dealing *dealing, const struct row *change);

/* Frees the agent and its dealings. */
void agent_free(void *owner);
