/* The hashes by which each chunk of a blob is checked by itself, in any order.
 *
 * A chunk's hash is the inner state of SHA-256 at the chunk's end. The last chunk has none, since
 * it must lead to the blob's id. So one pass gives both the id and the list, and a file whose
 * chunks all match is right, whoever gave the list.
 *
 * Nothing here does I/O, and any thread may call it. blobs.h stores the lists. */
#pragma once

#include "market/blob.h"

#include <glib.h>

/* Eight words, each with its most significant byte first. */
enum { CHUNK_HASH_BYTES = 32 };

/* The size of a blob's list. */
static inline size_t chunk_hashes_size(uint64_t blob_size) {
    return (size_t)(chunk_count(blob_size) - 1) * CHUNK_HASH_BYTES;
}

/* Whether `content` is that chunk. False too if the list or the content has the wrong size, or the
 * blob has no such chunk. A mismatch may be the list's fault. */
bool chunk_matches(const struct blob *blob, struct bytes hashes, uint32_t chunk,
                   struct bytes content);

typedef struct chunk_hasher chunk_hasher; /* For g_autoptr. */

/* Hashes a blob from its start to its end. One thread at a time may use it. */
struct chunk_hasher *chunk_hasher_new(uint64_t blob_size);
void chunk_hasher_free(struct chunk_hasher *hasher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(chunk_hasher, chunk_hasher_free)
/* Takes pieces of any size, up to the blob's size in all. */
void chunk_hasher_add(struct chunk_hasher *hasher, struct bytes piece);
/* Call it once, after all of the blob was added. The caller owns the list that it returns. */
GBytes *chunk_hasher_finish(struct chunk_hasher *hasher, struct blob *blob);
