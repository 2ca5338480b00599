/* Finds out a node's outside address, and whether peers that it has not contacted can reach it
 * there. */
#pragma once

#include "dht/rpc.h"

enum own_change { OWN_ADDRESS_LEARNED, OWN_ADDRESS_CHANGED, OWN_REACH_CHANGED };

/* The first four fields are set by its creator, and the rest start zeroed. */
struct reachability {
    struct local_node *node;
    struct rpc *rpc;
    void (*on_change)(void *owner, enum own_change change);
    void *owner;

    bool retesting;          /* The state is being tested again. */
    uint8_t misses;          /* Pongs that came without their probe. */
    struct address proposed; /* A new address, until a second peer confirms it. */
    /* The start of the id of the peer that reported the present address, and the proposed one. */
    uint64_t reporter, proposer;
};

/* Takes the node to be reachable at `address`, or unreachable if that is NULL, without a test. */
void reachability_assume(struct reachability *reachability, const struct address *address);
/* Whether pings should ask for a probe. */
bool reachability_wants_probe(const struct reachability *reachability);
/* Tests reachability again, with a random contact. */
void reachability_test(struct reachability *reachability);
/* The reply handler of a ping that may have asked for a probe. Its owner is the struct
 * reachability. */
reply_handler reachability_on_pong;
void reachability_on_observed(struct reachability *reachability, const struct contact *reporter,
                              const struct address *observed);
void reachability_on_ping(struct reachability *reachability, const struct contact *from,
                          const struct datagram *ping);
void reachability_on_probe(struct reachability *reachability);
