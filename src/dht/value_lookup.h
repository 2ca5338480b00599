/* dht_get, for a caller that may have to cancel it. */
#pragma once

#include "dht/types.h"

/* May free the value lookup, and the records with it. */
typedef void value_lookup_handler(void *owner, const struct record *const *records, size_t count);

/* The caller frees it, done or not, before the node. */
struct value_lookup *value_lookup_start(struct dht *dht, const struct id *key,
                                        value_lookup_handler *done, void *owner);
void value_lookup_free(struct value_lookup *value_lookup); /* Accepts NULL. */
