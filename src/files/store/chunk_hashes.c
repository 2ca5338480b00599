/* Only OpenSSL's older interface shows the inner state. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "files/store/chunk_hashes.h"

#include <openssl/sha.h>

struct chunk_hasher {
    SHA256_CTX state;
    uint64_t size, added;
    uint8_t *hashes;
};

static void export_state(const SHA256_CTX *state, uint8_t hash[static CHUNK_HASH_BYTES]) {
    for (size_t i = 0; i < G_N_ELEMENTS(state->h); i++) {
        uint32_t word = GUINT32_TO_BE(state->h[i]);
        memcpy(hash + i * sizeof word, &word, sizeof word);
    }
}

/* A chunk is a whole number of SHA-256's blocks, so no bytes are pending at its end. */
static void import_state(SHA256_CTX *state, const uint8_t hash[static CHUNK_HASH_BYTES],
                         uint64_t bytes_hashed) {
    for (size_t i = 0; i < G_N_ELEMENTS(state->h); i++) {
        uint32_t word;
        memcpy(&word, hash + i * sizeof word, sizeof word);
        state->h[i] = GUINT32_FROM_BE(word);
    }
    uint64_t bits = bytes_hashed * 8;
    state->Nl = (uint32_t)bits;
    state->Nh = (uint32_t)(bits >> 32);
}

bool chunk_matches(const struct blob *blob, struct bytes hashes, uint32_t chunk,
                   struct bytes content) {
    uint32_t count = chunk_count(blob->size);
    if (chunk >= count || hashes.size != chunk_hashes_size(blob->size) ||
        content.size != chunk_size(blob->size, chunk))
        return false;
    SHA256_CTX state;
    SHA256_Init(&state);
    if (chunk > 0)
        import_state(&state, hashes.data + (size_t)(chunk - 1) * CHUNK_HASH_BYTES,
                     chunk_offset(blob->size, chunk));
    SHA256_Update(&state, content.data, content.size);
    uint8_t found[CHUNK_HASH_BYTES];
    if (chunk == count - 1) {
        SHA256_Final(found, &state);
        return memcmp(found, blob->id.bytes, sizeof found) == 0;
    }
    export_state(&state, found);
    return memcmp(found, hashes.data + (size_t)chunk * CHUNK_HASH_BYTES, sizeof found) == 0;
}

struct chunk_hasher *chunk_hasher_new(uint64_t blob_size) {
    struct chunk_hasher *hasher = g_new(struct chunk_hasher, 1);
    *hasher =
        (struct chunk_hasher){.size = blob_size, .hashes = g_malloc(chunk_hashes_size(blob_size))};
    SHA256_Init(&hasher->state);
    return hasher;
}

void chunk_hasher_free(struct chunk_hasher *hasher) {
    g_free(hasher->hashes);
    g_free(hasher);
}

void chunk_hasher_add(struct chunk_hasher *hasher, struct bytes piece) {
    g_assert(piece.size <= hasher->size - hasher->added);
    uint32_t stride = chunk_stride(hasher->size);
    for (size_t done = 0; done < piece.size;) {
        size_t step = MIN(piece.size - done, stride - hasher->added % stride);
        SHA256_Update(&hasher->state, piece.data + done, step);
        done += step;
        hasher->added += step;
        if (hasher->added % stride == 0 && hasher->added < hasher->size)
            export_state(&hasher->state,
                         hasher->hashes + (hasher->added / stride - 1) * CHUNK_HASH_BYTES);
    }
}

GBytes *chunk_hasher_finish(struct chunk_hasher *hasher, struct blob *blob) {
    g_assert(hasher->added == hasher->size);
    blob->size = hasher->size;
    SHA256_Final(blob->id.bytes, &hasher->state);
    return g_bytes_new_take(g_steal_pointer(&hasher->hashes), chunk_hashes_size(hasher->size));
}
