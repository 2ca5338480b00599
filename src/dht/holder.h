/* A node's service to others: it stores records, hands them out, passes them to its neighbours, and
 * wakes those who watch for them. */
#pragma once

#include "dht/datagram.h"

enum { WAKES_PER_STORE_MAX = 256 };

void holder_clear(struct dht *dht);
void holder_on_store(struct dht *dht, const struct contact *from, const struct datagram *request);
void holder_on_find_value(struct dht *dht, const struct contact *from,
                          const struct datagram *request);
void holder_on_search(struct dht *dht, const struct contact *from, const struct datagram *request);
bool holder_has(const struct dht *dht, const struct id *key);
/* A peer has entered the routing table, and may now be a holder of some keys. */
void holder_on_contact(struct dht *dht, const struct contact *peer);
void holder_visit_watchers(const struct dht *dht,
                           void (*visit)(void *owner, const struct dht_contact_view *view),
                           void *owner);
bool holder_prefetch(const struct dht *dht, unsigned step);
