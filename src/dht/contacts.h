/* Who enters and leaves the routing table. A peer enters only by answering at its address. */
#pragma once

#include "dht/dht.h"

void contacts_on_request(struct dht *dht, const struct contact *from, enum dht_reach reach);
/* `round_trip_us` is 0 if the answer could not be timed. */
void contacts_on_answer(struct dht *dht, const struct contact *peer, enum dht_reach reach,
                        int64_t round_trip_us);
/* Every attempt at a request went unanswered. */
void contacts_on_timeout(struct dht *dht, const struct contact *peer);
