/* A reference-counted table of contacts, for a driver to put behind `hold`, `release` and
 * `contact` in its struct dht_driver. */
#pragma once

#include "dht/dht.h"

struct directory;

/* Uses only `crypto->peer_id`. */
struct directory *directory_new(const struct crypto_driver *crypto, void *context);
void directory_free(struct directory *directory); /* Accepts NULL. */

contact_handle directory_hold(struct directory *directory, const struct public_key *key,
                              const struct address *address);
void directory_release(struct directory *directory, contact_handle handle);
const struct contact *directory_contact(const struct directory *directory, contact_handle handle);
/* How many different contacts are held. */
size_t directory_count(const struct directory *directory);
