/* The peer's port at work: sealed datagrams for the DHT, and links for the market. */
#pragma once

#include "net/datagrams.h"
#include "net/links.h"
#include "net/port.h"

struct network;

struct network_events {
    datagram_receiver *datagram;
    struct link_events link;
};

/* Binds `listen` as port_open does. Nothing arrives before the loop runs. `identity`, `secret` and
 * `events` are borrowed. */
struct network *network_open(struct event_base *base, const char *home, const char *listen,
                             const struct identity *identity,
                             const uint8_t secret[static MARKET_SECRET_BYTES],
                             const struct network_events *events, void *context, GError **error);
void network_close(struct network *network); /* Accepts NULL. */

/* Call it when the borrowed secret has changed. Every link is closed. */
void network_rekey(struct network *network);

void network_send(struct network *network, const struct contact *to, struct bytes message);
/* For the DHT's test of whether a peer can be reached by one that it has not written to. */
void network_send_from_other_port(struct network *network, const struct contact *to,
                                  struct bytes message);

struct links *network_links(const struct network *network);
const struct port *network_port(const struct network *network);
const struct envelope_counters *network_counters(const struct network *network);
