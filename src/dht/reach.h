/* What a node learns of itself: its outside address, and whether strangers can reach it there. */
#pragma once

#include "dht/rpc.h"

struct reach {
    enum dht_reach state;
    bool doubted;   /* The state is being tested again. */
    uint8_t misses; /* Pongs that came without their probe. */
    struct address address, rumour;
    uint64_t witness, rumour_witness; /* The start of the id of the peer that reported each. */
};

/* Whether pings should ask for a probe. */
bool reach_wants_probe(const struct dht *dht);
/* Tests reachability again, with a random contact. */
void reach_test(struct dht *dht);
/* For a ping made with reach_wants_probe. Its owner is the node. */
reply_handler reach_on_pong;
void reach_on_observed(struct dht *dht, const struct contact *witness,
                       const struct address *observed);
void reach_on_ping(struct dht *dht, const struct contact *from, const struct datagram *ping);
void reach_on_probe(struct dht *dht, const struct contact *from, const struct datagram *probe);
