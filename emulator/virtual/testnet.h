/* The virtual driver: a network of real peers with emulated links, clocks and disks. It knows
 * nothing of the market's rules. The `market` scheduler and the tests both build on it, and
 * context.h lists its parts. */
#pragma once

#include "emulator/virtual/network.h"
#include "emulator/virtual/node.h"
#include "emulator/virtual/tables.h"

/* Its nodes are off, with no limit on bandwidth, instant disks and no settings. */
struct testnet *testnet_new(struct events *events, const struct testnet_settings *settings,
                            const struct testnet_hooks *hooks, void *owner);
/* Calls no hook. `events` must not run again. */
void testnet_free(struct testnet *testnet);

/* NULL if no node has that key. */
struct node *testnet_node_with_key(const struct testnet *testnet, const struct public_key *key);

/* Starts the peer from what its disk holds, or wakes it. Does nothing if it is up. */
void node_start(struct node *node);
/* To NODE_CRASHED or NODE_OFF, losing its runs and whatever it had not committed. */
void node_stop(struct node *node, enum node_state state);
void node_sleep(struct node *node);
