/* Which chunks of which blobs a node has fetched. They outlast a crash. */
#pragma once

#include "emulator/virtual/node.h"

/* Beyond this many, the blobs that were used longest ago are forgotten. */
enum { CACHE_IDLE_BLOBS_MAX = 256 };

struct cached_blob {
    struct blob blob;
    uint32_t missing; /* Chunks. */
    uint32_t users;
    struct download *download; /* Set by downloads.c while it is being fetched. */
    GList in_idle;
    uint8_t stored[]; /* As swarm_on_prepared takes it. */
};

/* NULL if the node has none of it. */
struct cached_blob *cache_find(const struct node *node, const struct id *blob);
/* Makes an empty one if need be. It stays at least until cache_release. */
struct cached_blob *cache_use(struct node *node, const struct blob *blob);
void cache_release(struct node *node, struct cached_blob *cached);
/* The same, but it goes at once unless it has another user. */
void cache_release_and_delete(struct node *node, struct cached_blob *cached);

bool cache_is_whole(const struct node *node, const struct id *blob);
bool cache_has_chunk(const struct cached_blob *cached, uint32_t chunk);
void cache_add_chunk(struct cached_blob *cached, uint32_t chunk);
void cache_add_every_chunk(struct cached_blob *cached);
void cache_lose_every_chunk(struct cached_blob *cached);
