/* The peers that this one has met. net/peer_directory.c decides what their `record` holds. */
#pragma once

#include "store/store.h"

void store_save_peer(struct store *store, const struct id *id, const char *name,
                     int64_t seen_wall_us, struct bytes record);
void store_delete_peer(struct store *store, const struct id *id);
void store_visit_peers(struct store *store,
                       void (*visit)(void *owner, int64_t seen_wall_us, struct bytes record),
                       void *owner);
