/* Noticing that a home is a copy, such as one restored from a backup. */
#pragma once

#include "store/store.h"

/* Whether the home's files have been replaced since a peer last ran there. Queues a note of the
 * present ones, so commit whatever follows from the answer together with it. */
bool backup_was_restored(struct store *store, const char *home);
