/* The contacts that a node has when it starts. */
#pragma once

#include "emulator/virtual/node.h"

/* Makes `inviter` the seed through which `node` joins when it next starts. */
void node_invite(struct node *node, const struct node *inviter);
/* Keeps a few random contacts of a peer that is about to stop, as seeds for its next start. */
void tables_remember(struct node *node);
/* Gives the seeds to a peer that has just started. */
void tables_seed(struct node *node);

/* Gives the nodes that are up the routing tables of a long-running network, with no traffic. */
void testnet_build_tables(struct testnet *testnet);
