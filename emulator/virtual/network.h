/* Addresses, the table of contacts that the peers share, the paths between nodes, and datagrams. */
#pragma once

#include "emulator/virtual/node.h"

/* Makes the table of contacts, whose first entries the caller fills: one for each node. */
void network_init(struct testnet *testnet);
void network_free(struct testnet *testnet);
/* Forgets the node's NAT mappings. */
void network_clear_nat(struct node *node);

/* Nothing is released: the table only grows, by one contact for each change of address. */
contact_handle network_hold(struct contact_directory *directory, const struct contact *contact);
struct address network_first_address(uint32_t index);
/* The node that has this address now, or NULL. */
struct node *network_node_at(const struct testnet *testnet, const struct address *address);
/* Its links stall, and datagrams to its old address are lost. */
void node_change_address(struct node *node);
/* Moves it for good to an address in 10.0.0.0/8 or 127.0.0.0/8, which nodes may share. */
void node_set_ip(struct node *node, const uint8_t ipv4[static 4]);

bool network_path_open(const struct node *a, const struct node *b);
int64_t network_latency_us(const struct node *from, const struct node *to);
/* Queues a packet on the sender's uplink, and returns when it arrives. */
int64_t network_arrival_us(struct node *from, const struct node *to, size_t size);

/* The functions of struct dht_driver. `context` is the sending node. */
void network_send(void *context, const struct contact *contact, struct bytes message);
void network_send_aside(void *context, const struct contact *contact, struct bytes message);
event_handler network_on_arrival;
bool network_prefetch(const void *arriving, unsigned step);
