/* Decides which peers enter and leave the routing table, and tells the other modules. A peer enters
 * only by answering a request at its address. */
#pragma once

#include "dht/bootstrap.h"
#include "dht/holder.h"

/* All fields but the last are set by its creator. */
struct contacts {
    struct local_node *node;
    struct rpc *rpc;
    struct reachability *reachability;
    struct bootstrap *bootstrap;
    struct replica_sets *replica_sets;
    struct holder *holder;

    GQueue verifications; /* Pings under way to the senders of requests. */
};

void contacts_on_request(struct contacts *contacts, const struct contact *from,
                         const struct datagram *request);
/* `round_trip_us` is 0 if the answer could not be timed. */
void contacts_on_answer(struct contacts *contacts, const struct contact *peer, enum dht_reach reach,
                        int64_t round_trip_us);
/* Every attempt at a request went unanswered. */
void contacts_on_timeout(struct contacts *contacts, const struct contact *peer);
