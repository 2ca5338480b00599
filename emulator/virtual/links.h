/* Links between peers, as TCP and TLS 1.3 behave: messages keep their order, a loss only delays
 * them, and a link stalls while the path is down and closes if that lasts. */
#pragma once

#include "emulator/virtual/node.h"

/* The functions of struct market_driver. `context` is the node. */
link_id links_dial(void *context, const struct public_key *key, const struct address *address);
void links_send(void *context, link_id link, struct bytes message);
void links_hang_up(void *context, link_id link);

void links_hang_up_all(struct node *node);
void links_free(struct testnet *testnet);

/* The node at the other end, or NULL if the link is not open. */
struct node *links_remote(const struct node *node, link_id link);
/* The link's number at its other end. */
link_id links_remote_id(const struct node *node, link_id link);
/* When a reply would begin to arrive, for a request that is sent now behind the link's messages. */
int64_t links_reply_us(const struct node *node, link_id link);
/* Whether files could pass over it now. */
bool links_flowing(const struct node *node, link_id link);

event_handler links_on_arrival;
bool links_prefetch(const void *arriving_at, unsigned step);
/* Prefetches what sending on the node's newest link touches. */
bool links_prefetch_send(const struct node *node, unsigned step);
