/* A blob's file in cache/ while its chunks arrive, in any order. What has not arrived is a hole, or
 * is whatever an earlier process left there.
 *
 * The functions block, and several threads may call them at once. */
#pragma once

#include "files/store/blobs.h"

struct evbuffer;

struct partial_blob {
    struct blobs *blobs;
    char name[BLOB_NAME_SIZE];
    struct blob blob;
    GBytes *hashes; /* Of its chunks. */
    bool will_sync; /* Starts writeback as the bytes come, so that the sync has little to wait for.
                     */
    atomic_bool stopped;
};

/* Sets the bit in `stored` of each chunk that the file holds already, and cuts off what lies past
 * the blob's end. `damaged` tells whether the file had other data where a chunk belongs. */
bool partial_blob_find_chunks(struct partial_blob *partial, uint8_t *stored, bool *damaged,
                              GError **error);

/* Copies the chunks that are lacking from the same places of `base`, an earlier version, wherever
 * they match, and sets their bits. A base that cannot be read gives none. */
bool partial_blob_copy_chunks(struct partial_blob *partial, const struct blob_key *base,
                              uint8_t *stored, GError **error);

/* Checks a chunk and writes it. If it does not match its hash, that is FILES_ERROR_INVALID and the
 * file is not touched. `file` is the open file, or -1 to have it opened; the caller closes it. */
bool partial_blob_write(struct partial_blob *partial, uint32_t chunk, struct evbuffer *content,
                        int *file, GError **error);

static inline bool chunk_is_in(const uint8_t *bits, uint32_t chunk) {
    return bits[chunk / 8] >> chunk % 8 & 1;
}

static inline void chunk_put_in(uint8_t *bits, uint32_t chunk) {
    bits[chunk / 8] |= 1U << chunk % 8;
}
