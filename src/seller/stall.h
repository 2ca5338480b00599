/* The seller's state in memory, shared by its files and by nobody else. Events change this state
 * and call seller_plan_soon; every decision about slots is then taken in plan.c. */
#pragma once

#include "base/member.h"
#include "market/keeper_link.h"
#include "seller/crawler.h"
#include "seller/policy.h"
#include "seller/seller.h"

enum { SHARES_TRACKED = 8 };

/* Run time given to one buyer, fading as it ages. */
struct share {
    uint64_t buyer; /* The start of its key. */
    double seconds;
    int64_t at_us;
};

struct seller {
    struct env *env;
    struct outbox *outbox;
    const struct seller_settings *settings;
    struct crawler *crawler;
    struct presence presence;

    GQueue patrons, leads;
    GQueue queued, running;     /* Seats. Those being stopped still hold their slot. */
    uint32_t claims;            /* Results that wait for a verdict. */
    int64_t resting_until_us;   /* The latest of the patrons'. */
    struct held_seat *yielding; /* An extra seat that is being traded for a needier task. */

    GTree *debts; /* By buyer's id. NULL until there is one. */
    struct share shares[SHARES_TRACKED];

    uint32_t fruitless_crawls;
    bool crawl_was_useful;
    bool crawling; /* Offers are coming in, and the crawl has not ended. */
    bool looking;  /* It is busy, but crawls to learn whom else it should serve. */
    int64_t looked_us;
    struct timer plan;
};

/* A keeper that this seller is dealing with. */
struct patron {
    struct seller *seller;
    struct member in_seller;
    struct keeper_link link;
    GTree *seats;  /* By job and run. */
    GQueue asking; /* Leads, in the order that their answers will come. */
    bool told_idle;
    const struct call *last_granted;
    struct id last_granted_kind;
    int64_t mean_run_us; /* As measured here; 0 if unknown. */
    uint32_t faults;     /* In a row. */
    uint32_t claims;
    int64_t resting_until_us;
};

/* Free seats that the seller has heard of: one keeper's, of one kind of call. */
struct lead {
    struct member in_seller;
    struct public_key keeper;
    struct id kind;
    struct resources needs; /* The call's, copied so that a walk over the leads reads no call. */
    const struct call *call;
    uint32_t epoch; /* That the buyer signed for `call`. An advert's is only the keeper's word. */
    struct advert advert;
    int64_t found_us, heard_us, asked_us, not_before_us;
    bool none_ahead; /* The keeper gave no seats ahead when last asked. */
    bool refused;    /* It gave none at all. The lead stays a while, to mute the DHT's echo. */
    uint32_t breaks; /* Links lost since the keeper last answered. */

    struct patron *patron; /* Set from the decision to ask until the answer. */
    struct member in_asking;
    struct want want;
    bool for_yield;
    uint32_t granted;
};

enum seat_stage { SEAT_QUEUED, SEAT_RUNNING, SEAT_STOPPING, SEAT_CLAIMED };

struct seat_key {
    struct id job;
    uint32_t run;
};

struct held_seat {
    struct seat_key key;
    struct seller *seller;
    struct patron *patron; /* NULL once it is stopping. */
    struct member in_stage;
    const struct call *call;
    uint32_t task, rank;
    enum seat_stage stage;
    bool ahead, awaits_memory, started;
    bool stopped;     /* Its run has been told to stop. */
    bool saved;       /* It has a claim's row, finished or not. */
    int64_t since_us; /* In this stage. */
    struct pending_op run;
    struct result result; /* Its manifest is owned. */
    int64_t ended_wall_us;
};

/* seller.c */
void seller_plan_soon(struct seller *seller);
/* A slot has come free: a busy seller takes the chance to learn of other buyers. */
void seller_look_around(struct seller *seller);
/* Forgets the leads that are not being asked about, and crawls again. */
void seller_start_afresh(struct seller *seller);

/* plan.c */
void seller_plan(void *owner);
/* Offers to give up an extra seat, so that `granted` can start. */
void seller_yield_for(const struct held_seat *granted);

/* patron.c */
struct patron *patron_find(const struct seller *seller, const struct public_key *keeper);
struct patron *patron_get(struct seller *seller, const struct public_key *keeper,
                          const struct address *address);
void patron_free(void *owner);
void patron_tell_idle(struct patron *patron, bool idle);

/* lead.c */
/* Returns whether the seller has a use for the offer. A `direct` one came from the keeper and not
 * through the DHT, so it is current and speaks for its whole kind. */
bool lead_consider(struct seller *seller, const struct public_key *keeper,
                   const struct offer *offer, bool direct);
void lead_free(struct lead *lead);
/* Drops the lead, telling its keeper why, if the seller no longer wants it. */
bool lead_still_wanted(struct seller *seller, struct lead *lead);
void lead_ask(struct seller *seller, struct lead *lead, const struct want *want, bool for_yield);
void leads_on_open(struct patron *patron);
void leads_on_down(struct patron *patron);
void leads_on_grant(struct patron *patron, const struct message *message);
void leads_on_answer(struct patron *patron, const struct answer *answer);

/* held_seat.c */
struct held_seat *held_seat_new(struct patron *patron, const struct call *call, uint32_t run,
                                uint32_t task);
void held_seat_free(struct held_seat *seat);
struct held_seat *held_seat_find(const struct patron *patron, const struct message *message);
int held_seat_order(const void *a, const void *b, void *unused);
void held_seat_start(struct held_seat *seat);
/* Stops the run and delivers what it has printed. */
void held_seat_stop(struct held_seat *seat);
void held_seat_give_back(struct held_seat *seat);
void held_seat_offer_to_yield(struct held_seat *seat, uint32_t runners);
void held_seat_restore(struct patron *patron, const struct claim_row *row);
/* Tells the keeper where the seat stands, on a new link. */
void held_seat_resume(struct held_seat *seat);
void held_seat_on_verdict(struct held_seat *seat, struct bytes receipt);

/* judgement.c */
bool seller_is_open(const struct seller *seller);
/* If the seller would not take the call, says what it lacks. */
bool seller_accepts(const struct seller *seller, const struct public_key *keeper,
                    const struct call *call, const struct advert *advert, struct lack *lack);
struct prospect seller_prospect(const struct seller *seller, const struct lead *lead);
/* The seller joins only tasks with fewer runners than this. */
uint32_t seller_runners_below(const struct seller *seller, const struct lead *lead);

/* account.c */
void account_add_share(struct seller *seller, const struct public_key *buyer, int64_t run_us);
double account_share_s(const struct seller *seller, const struct public_key *buyer);
void account_add_debt(struct seller *seller, const struct public_key *buyer, uint32_t credits);
/* A keeper that pays with a false receipt is not served again until the seller restarts. */
void account_note_default(struct seller *seller, const struct public_key *keeper);
bool account_in_default(const struct seller *seller, const struct public_key *keeper);
/* How many more of the call's rewards its buyer may come to owe, with or without those that it
 * would owe for the seats now held. */
uint32_t account_credit_left(const struct seller *seller, const struct call *call, bool with_held);
