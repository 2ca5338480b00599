/* Sends winning results to their job's --deliver URL, a few at a time, until each has arrived. */
#pragma once

#include "daemon/loop.h"
#include "files/files.h"
#include "store/store.h"

struct deliveries;

/* Borrows its arguments. `changed` is called once the outcome of a try can be read from the store.
 */
struct deliveries *deliveries_new(struct loop *loop, struct store *store, struct files *files,
                                  void (*changed)(void *context, const struct id *job),
                                  void *context);
void deliveries_free(struct deliveries *deliveries); /* Accepts NULL. */

/* The store may have new ones. */
void deliveries_wake(struct deliveries *deliveries);
/* Tries the job's failed deliveries again after the next commit, also those refused for good. */
void deliveries_retry(struct deliveries *deliveries, const struct id *job);
