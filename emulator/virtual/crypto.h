/* The peers' keys, hashes and signatures: real ones, or cheap stand-ins. The stand-ins catch
 * accidents but not attacks. That is enough, because a peer can sign only through its driver, and
 * so only with its own key. */
#pragma once

#include "emulator/virtual/node.h"

struct crypto_driver crypto_for(const struct testnet_settings *settings);
/* Draws the node's key from its random numbers. */
struct public_key crypto_make_key(struct node *node);
void crypto_free_key(struct node *node);
void crypto_stand_in_hash(struct bytes input, struct id *digest);
