/* A bidder is the keeper's record of one seller: its link, lease, seats and reputation. */
#pragma once

#include "keeper/session.h"

struct bidder {
    struct bidders *all;
    struct reputation_row reputation;
    struct id id;
    struct session *session; /* NULL while it has no link. */
    GQueue seats;
    uint32_t fetching; /* How many of them. Set by uplink.c. */
    struct member in_busy, in_watched, in_unsaved, in_heard;
    int64_t lease_ends_us;
    int64_t seats_due_us;      /* When to look for overdue ones again. Set by leases.c. */
    int64_t grace_ends_us;     /* For seats that it has not mentioned on its present link. */
    int64_t ignored_recall_us; /* When a seat that it had taken ahead last lapsed; or 0. */
    uint32_t returns;          /* Seats that it has given back lately. */
    int64_t returns_at_us;

    bool has_stalled; /* An overdue run of its has lost since its last win. */

    uint32_t claimed_grade;
    uint32_t grade;               /* Of its speed: its claim, corrected by its runs here. */
    double pace_sum, pace_weight; /* The logarithm of its real speed over its claim, as a mean. */
};

struct bidders {
    struct keeper_context *context;
    GTree *by_key;
    GQueue busy;            /* Those with seats. */
    GQueue watched;         /* Those whose seats every tick looks at. */
    GQueue unsaved;         /* Those whose reputation has changed. */
    GQueue heard;           /* Includes all that have spoken lately. */
    uint32_t fastest_grade; /* That any has had lately... */
    int64_t fastest_us;     /* ...and when. */
    /* How long any run may last while an overdue one is undecided, or else 0. Set by leases.c. */
    int64_t tolerated_us;
};

void bidders_init(struct bidders *bidders, struct keeper_context *context);
void bidders_clear(struct bidders *bidders);
void bidders_restore(struct bidders *bidders, const struct reputation_row *reputation);
/* Saves the reputations that have changed. */
void bidders_save(struct bidders *bidders);

struct bidder *bidder_find(const struct bidders *bidders, const struct public_key *key);
/* The seller's open link, or NULL. */
struct session *bidders_session_of(const struct bidders *bidders, const struct public_key *key);
/* Makes one if need be. */
struct bidder *bidder_get(struct bidders *bidders, const struct public_key *key);

/* Leases. */

/* Makes `session` its seller's link, and hangs up the former one. */
void bidders_attach(struct bidders *bidders, struct session *session);
/* For the flush: takes a closed session from its seller, who may then be forgotten. */
void bidders_detach(struct bidders *bidders, struct session *closed);
void bidder_renew_lease(struct bidder *bidder);
/* Gives the seller `grace_us` to say which seats it still has. */
void bidder_grant_grace(struct bidder *bidder, int64_t grace_us);
/* Time that the keeper itself was away counts against no seller. */
void bidder_extend_lease(struct bidder *bidder, int64_t away_us);
void bidder_add_seat(struct bidder *bidder, struct member *seat);
void bidder_remove_seat(struct bidder *bidder, struct member *seat);
/* Whether every tick has to look at its seats. */
void bidder_set_watched(struct bidder *bidder, bool watched);
/* Adds `more` to the count of seats that it has given back lately, and returns the count. */
uint32_t bidder_count_returns(struct bidder *bidder, uint32_t more);

/* Speed. */

void bidder_claim_grade(struct bidder *bidder, uint32_t grade);
/* Its grade, less the share of its seats that it abandons. Sellers are chosen by this. */
uint32_t bidder_worth(const struct bidder *bidder);
/* A run was faster than its grade suggests, by this logarithm of a ratio and with this variance. */
void bidder_note_pace(struct bidder *bidder, double pace, double variance);

/* Reputation. */

/* Adds one to the seller's count for FATE_WON, FATE_LOST, FATE_WRONG or FATE_LAPSED. */
void bidders_note(struct bidders *bidders, const struct public_key *key, enum fate fate);
/* How long a seat must go untaken before this seller may have it, if a better seller is active. */
int64_t bidder_penalty_us(const struct bidder *bidder);
/* Whether the seller is often wrong. */
bool bidders_distrust(const struct bidders *bidders, const struct public_key *key);
/* Whether it is this peer's own seller, or has won here and is not distrusted. */
bool bidders_believe(const struct bidders *bidders, const struct public_key *key);
/* Whether a seller with no penalty has been heard from lately. */
bool bidders_include_trusted(struct bidders *bidders);
