/* Bytes that travel inside a message when they are few, and otherwise as a blob that it names. */
#pragma once

#include "base/wire.h"
#include "files/batch.h"

struct piece {
    bool stored;
    struct blob blob;   /* When stored. */
    struct bytes bytes; /* When not. Borrowed. */
};

static inline uint64_t piece_size(const struct piece *piece) {
    return piece->stored ? piece->blob.size : piece->bytes.size;
}

/* What it adds to the files that a message names. */
static inline uint64_t piece_stored_size(const struct piece *piece) {
    return piece->stored ? piece->blob.size : 0;
}

static inline struct bytes bytes_of(GBytes *bytes) {
    return (struct bytes){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}

void blob_wire(struct wire *wire, struct blob *blob);
void piece_wire(struct wire *wire, struct piece *piece, uint64_t size_max);

/* These block if the piece is stored. */
bool piece_make(struct batch *batch, struct bytes bytes, size_t inline_max, struct piece *piece,
                GError **error);
GBytes *piece_load(const struct blobs *blobs, const struct public_key *buyer,
                   const struct piece *piece, GError **error);
