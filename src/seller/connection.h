/* The seller's connection to one keeper: the link, and how that keeper's runs have gone. It lasts
 * while it has seats or requests, however often the link breaks. */
#pragma once

#include "market/keeper_link.h"
#include "seller/context.h"

struct keeper_connections {
    struct seller_context *context;
    const struct keeper_link_listener *listener; /* Its owner is the connection. */
    GQueue all;
    int64_t backoff_until_us;                     /* The latest of the connections'. */
    const struct keeper_connection *last_granter; /* May be NULL. Set by request.c. */
    uint32_t collisions;      /* Unasked seats that found no room lately, less those that did. */
    int64_t crowded_until_us; /* Until then, only `last_granter` may seat the seller unasked. */
    int64_t last_mean_run_us; /* That of the connection whose run ended last. */
    int64_t longest_fetch_us; /* Of seats with their own inputs, lately. Set by held_seat.c. */
};

struct keeper_connection {
    struct keeper_connections *table;
    struct member in_table;
    struct keeper_link link;
    int64_t mean_run_us;      /* As measured here; 0 if unknown. */
    int64_t backoff_until_us; /* No seats are asked for until then. */
    uint32_t faults;          /* The seller's own, in a row. */
    int64_t round_trip_us;    /* Of a request, with the keeper's commit. Set by request.c. */
    uint32_t offered;         /* As in an IDLE's `heard`. Set by seller.c. */
    uint32_t room;            /* For seats of its last grant's family. Set by plan.c. */
    struct idleness told;     /* What the keeper believes. */

    /* Set by held_seat.c. */
    uint32_t claims;   /* How many of the seats wait for a verdict. */
    uint32_t holdings; /* And how many keep temporaries. */
    GTree *seats;      /* By struct held_seat_key. */
    bool own_inputs;   /* As in the last grant. */

    /* Set by request.c. */
    GQueue requests; /* Known offers, in the order that their answers will come. */
    const struct call *last_granted;
    const struct addition *last_addition; /* Of that job, or NULL. */
    struct id last_granted_kind, last_granted_family;
    uint32_t last_granted_epoch;
    GBytes *last_granted_succession; /* NULL for none. */
};

struct held_seat_key {
    struct id job;
    uint32_t run;
};

/* NULL if there is none. */
struct keeper_connection *connection_find(const struct keeper_connections *table,
                                          const struct public_key *keeper);
/* Finds the connection, or else dials. */
struct keeper_connection *connection_get(struct keeper_connections *table,
                                         const struct public_key *keeper,
                                         const struct address *address);
/* Whether it has seats or requests. */
bool connection_is_needed(const struct keeper_connection *connection);
/* It must not be needed. */
void connection_free(struct keeper_connection *connection);

/* Sends on an open link if there is one, or else as a DHT note unless `address` is NULL. */
void connections_send(struct keeper_connections *table, const struct public_key *keeper,
                      const struct address *address, const struct message *message);

/* Tells each keeper that does not know it yet whether the seller is idle. Each also hears its
 * connection's `room`. */
void connections_tell_idle(struct keeper_connections *table, struct idleness idleness);
/* Whether an unasked seat has found room. Keepers with backlogs would all go on granting the same
 * room, so once most seats find none, only one keeper hears of it for a while. One such seat is
 * enough if it has `own_inputs`, as it wastes a turn on its keeper's link. */
void connections_note_unasked(struct keeper_connections *table, bool has_room, bool own_inputs);
/* The keeper no longer takes the seller to be idle: there was an offer, a request or a break. */
static inline void connection_forget_idle(struct keeper_connection *connection) {
    connection->told = (struct idleness){0};
}

/* What the next run is likely to take; 0 if nothing says. */
static inline int64_t connection_run_us(const struct keeper_connection *connection) {
    return connection->mean_run_us > 0 ? connection->mean_run_us
                                       : connection->table->last_mean_run_us;
}

void connection_note_run(struct keeper_connection *connection, int64_t took_us);
/* Backs off, so that a seller with a full disk does not take and fail seats in a tight loop. */
void connection_note_fault(struct keeper_connection *connection);
