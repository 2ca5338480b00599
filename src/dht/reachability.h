/* What a node learns of itself: its outside address, and whether strangers can reach it there. */
#pragma once

#include "dht/rpc.h"

struct reachability {
    enum dht_reach state;
    bool retesting; /* The state is being tested again. */
    uint8_t misses; /* Pongs that came without their probe. */
    struct address address, proposed;
    uint64_t reporter, proposer; /* The start of the id of the peer that reported each. */
};

/* Whether pings should ask for a probe. */
bool reachability_wants_probe(const struct dht *dht);
/* Tests reachability again, with a random contact. */
void reachability_test(struct dht *dht);
/* For a ping made with reach_wants_probe. Its owner is the node. */
reply_handler reachability_on_pong;
void reachability_on_observed(struct dht *dht, const struct contact *reporter,
                              const struct address *observed);
void reachability_on_ping(struct dht *dht, const struct contact *from, const struct datagram *ping);
void reachability_on_probe(struct dht *dht, const struct contact *from,
                           const struct datagram *probe);
