/* dht_get, for a caller that may have to cancel it. */
#pragma once

#include "dht/dht.h"

/* May free the gathering, and the records with it. */
typedef void gathering_handler(void *owner, const struct record *const *records, size_t count);

/* The caller frees it, done or not, before the node. */
struct gathering *gathering_start(struct dht *dht, const struct id *key, gathering_handler *done,
                                  void *owner);
void gathering_free(struct gathering *gathering); /* Accepts NULL. */
