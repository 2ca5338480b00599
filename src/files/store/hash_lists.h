/* Remembers blobs' lists of chunk hashes: those used last in memory, and those of large blobs on
 * disk too. Any of them may be lost, since a list can be computed again from its blob.
 *
 * Any thread may call it. */
#pragma once

#include "files/store/blob.h"

#include <glib.h>

enum {
    /* The list that was put last is held even if it is larger. */
    HASH_LISTS_MEMORY_BYTES = 8 << 20,
    /* A smaller blob is hashed again in a few hundredths of a second. */
    HASH_LISTS_SAVED_BLOB_BYTES_MIN = 64 << 20,
};

/* Borrows the open folder that it saves to. */
struct hash_lists *hash_lists_new(int folder);
void hash_lists_free(struct hash_lists *lists);

/* These two touch no disk. `hashes` must be known to be right. */
void hash_lists_put(struct hash_lists *lists, const struct blob_key *key, GBytes *hashes);
/* A new reference, or NULL. */
GBytes *hash_lists_get(struct hash_lists *lists, const struct blob_key *key);

/* The rest block. */

/* Writes the list, if it is in memory and its blob is large. It is not synced. */
void hash_lists_save(struct hash_lists *lists, const struct blob_key *key, uint64_t blob_size);
/* Reads a saved list into memory. NULL if there is none, or it is damaged. */
GBytes *hash_lists_load(struct hash_lists *lists, const struct blob_key *key, uint64_t blob_size);
void hash_lists_delete(struct hash_lists *lists, const struct blob_key *key);
