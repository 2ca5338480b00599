/* A blob is a file that travels between peers, named by its SHA-256. It travels in chunks, which
 * are all of one size except for the last. Each is checked and passed on by itself. */
#pragma once

#include "base/wire.h"

/* Far above any disk, and low enough that sums of sizes cannot overflow. */
#define BLOB_BYTES_MAX (UINT64_C(1) << 42)

struct blob {
    struct id id;
    uint64_t size;
};

/* For a field whose size of 0 stands for no blob. */
static inline void optional_blob_wire(struct wire *wire, struct blob *blob) {
    blob->size = wire_number(wire, blob->size, BLOB_BYTES_MAX);
    if (blob->size > 0)
        wire_id(wire, &blob->id);
}

enum { CHUNK_BYTES_MIN = 64 << 10, CHUNK_BYTES_MAX = 1 << 20, CHUNKS_WANTED = 512 };

/* A power of two. Small chunks are passed on sooner, and large ones cost less for each byte. */
static inline uint32_t chunk_stride(uint64_t blob_size) {
    uint32_t stride = CHUNK_BYTES_MIN;
    while (stride < CHUNK_BYTES_MAX && blob_size > (uint64_t)stride * CHUNKS_WANTED)
        stride *= 2;
    return stride;
}

/* At least one, even for an empty blob. */
static inline uint32_t chunk_count(uint64_t blob_size) {
    return blob_size == 0 ? 1 : (uint32_t)((blob_size - 1) / chunk_stride(blob_size)) + 1;
}

static inline uint64_t chunk_offset(uint64_t blob_size, uint32_t chunk) {
    return (uint64_t)chunk * chunk_stride(blob_size);
}

static inline uint32_t chunk_size(uint64_t blob_size, uint32_t chunk) {
    uint64_t left = blob_size - chunk_offset(blob_size, chunk);
    return left < chunk_stride(blob_size) ? (uint32_t)left : chunk_stride(blob_size);
}
