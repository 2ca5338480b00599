/* A seat that this seller holds. It is queued, then run, and its result is then kept as a claim
 * until the keeper's verdict. A winner with temporaries stays beyond that, while they are needed.
 *
 * A seat that ends is closed. Its memory lasts until held_seats_free_closed, after the next plan,
 * so that no call frees what its caller holds. */
#pragma once

#include "market/views.h"
#include "seller/capacity.h"
#include "seller/connection.h"
#include "seller/debts.h"
#include "seller/search.h"
#include "seller/shares.h"

struct held_seats {
    struct seller_context *context;
    struct offer_search *search;
    GQueue queued, running;            /* Those being stopped still hold their slot. */
    struct held_seat *yielding;        /* An extra seat that the seller has offered to give up. */
    struct held_seat *closed;          /* The first of a list. */
    struct shares of_buyers, of_kinds; /* As of `charged_us`. */
    int64_t charged_us;
    double passed_run_s; /* Of the longest task that has lately been passed... */
    int64_t passed_us;   /* ...and when. */
    uint32_t claims;     /* Results that wait for a verdict. */
    uint32_t holdings;
};

enum held_stage {
    HELD_QUEUED,
    HELD_RUNNING,
    HELD_STOPPING, /* The seat is gone, but its processes are not yet. */
    HELD_CLAIMED,
    HELD_HOLDING, /* It has been paid, and keeps its temporaries. */
    HELD_CLOSED,
};

struct held_seat {
    struct held_seat_key key;
    struct held_seats *seats;
    struct keeper_connection *connection; /* NULL once it is stopping or closed. */
    struct member in_stage;
    struct held_seat *next_closed;
    const struct call *call;
    struct id kind; /* Zero after a restart. */
    uint32_t task;
    uint32_t epoch;     /* Of its keeper. */
    GBytes *succession; /* Those who may replace that one, or NULL. */
    uint32_t rank; /* As in the grant, and lowered as other runners leave. 0 after a restart. */
    enum held_stage stage;
    bool ahead, own_inputs, unasked; /* As in the grant. */
    bool reserved;                   /* The seller makes room for it. Set by request.c. */
    struct blob bound;               /* As in struct run_request. */
    const struct addition *addition; /* Likewise, until its run has ended. */
    uint32_t resumes;                /* That request's `checkpoint`. */
    bool awaits_memory, started;
    /* The running seat whose slot this one waits for, and the one that waits for this one's. */
    struct held_seat *leader, *follower;
    bool is_ready;             /* Its run has started, but for its leader's slot. */
    bool in_grace;             /* Its run has been asked to stop, and not yet told to at once. */
    int64_t frozen_us;         /* Since when; 0 if it is not. */
    struct result *checkpoint; /* Until the keeper has answered it, or else NULL. Owned. */
    bool stopped;              /* Its run has been told to stop. */
    bool saved;                /* It has a claim's row, finished or not. */
    int64_t since_us; /* In this stage. A seat that is stopping keeps the start of its run. */
    int32_t priority; /* As in its offer. Set by request.c, as is the next. */
    int64_t expected_run_us; /* 0 if unknown. */
    struct pending_op run;
    struct pending_op prefetching;
    ticket prefetch; /* Not 0 from the start of a prefetch until the run has its inputs. */
    int64_t fetch_began_us;
    struct timer slow_stop;
    struct result result; /* Its manifest is owned. */
    int64_t ended_wall_us;
};

/* Queues the seat of a GRANT message, whose job is `call`. */
struct held_seat *held_seat_new(struct held_seats *seats, struct keeper_connection *connection,
                                const struct call *call, const struct message *grant);
void held_seat_restore(struct held_seats *seats, struct keeper_connection *connection,
                       const struct claim_row *row);
/* The seat that a message is about, or NULL. */
struct held_seat *held_seat_find(const struct keeper_connection *connection,
                                 const struct message *message);
/* Any seat of the job, or NULL. */
struct held_seat *held_seat_of_job(const struct keeper_connection *connection,
                                   const struct id *job);

/* For these three, the seat is queued. `reserved_bytes` is as in the driver's `prefetch`. */
void held_seat_start(struct held_seat *seat);
void held_seat_follow(struct held_seat *seat, struct held_seat *leader);
void held_seat_prefetch(struct held_seat *seat, uint64_t reserved_bytes);
/* Gives the seat back to its keeper, and stops its run if it has one. */
void held_seat_release(struct held_seat *seat);
/* For a running seat: the same, but the seat is kept until its last checkpoint is delivered. */
void held_seat_evict(struct held_seat *seat);
/* For a run that has started, and is not being stopped. */
void held_seat_set_frozen(struct held_seat *seat, bool frozen);
/* Asks the keeper to let the seller move to a task that has `runners`. */
void held_seat_offer_to_yield(struct held_seat *seat, uint32_t runners);
/* A message from the seat's keeper. A verdict that pays is added to `debts`. */
void held_seat_on_message(struct held_seat *seat, const struct message *message,
                          struct debts *debts);

/* Whether it was taken ahead to fetch its inputs early, and so waits for as long as it has to. */
static inline bool held_seat_prefetches(const struct held_seat *seat) {
    return seat->ahead && seat->own_inputs;
}

/* Takes the seat to a later keeper, whose own successors are `succession`. */
void held_seat_move(struct held_seat *seat, struct keeper_connection *to, uint32_t epoch,
                    struct bytes succession);
struct bytes held_seat_succession(const struct held_seat *seat);
/* An UNNEEDED message. */
void held_seats_on_unneeded(struct keeper_connection *connection, const struct message *message);
/* Tells the keeper where each of its seats stands. */
void held_seats_on_link_opened(struct keeper_connection *connection);
/* Queued seats are lost. Runs go on, and their results wait for the keeper's return. */
void held_seats_on_link_down(struct held_seats *seats, struct keeper_connection *connection);

/* What the runs leave of the machine. */
struct free_capacity held_seats_capacity_left(const struct held_seats *seats);
/* The queued seat that the seller is making room for, or NULL. */
const struct held_seat *held_seats_reserved(const struct held_seats *seats);
/* Its buyer may fall that much further behind, and gets the time back. */
void held_seats_note_passed(struct held_seats *seats, double run_s);
/* Brings the shares up to date with the runs that go on. */
void held_seats_charge(struct held_seats *seats);
/* How much more CPU time than others the buyer has had. A core that it has now counts as a second.
 */
double held_seats_share_s(const struct held_seats *seats, const struct public_key *buyer);
/* The same for a kind of call. */
double held_seats_kind_share_s(const struct held_seats *seats, const struct id *kind);
/* What the buyer would owe if every seat on the connection were paid. */
int64_t held_seats_pending_credits(const struct keeper_connection *connection,
                                   const struct public_key *buyer);
void held_seats_visit(const struct held_seats *seats, seat_visitor *visit, void *owner);

void held_seats_free_closed(struct held_seats *seats);
/* Frees every seat, with no message, row or stopped run. */
void held_seats_clear(struct held_seats *seats, const struct keeper_connections *connections);
