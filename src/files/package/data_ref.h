/* A reference to bytes: the bytes themselves when they are few, and otherwise the blob that holds
 * them. */
#pragma once

#include "base/wire.h"
#include "files/store/batch.h"

struct data_ref {
    bool stored;
    struct blob blob;   /* When stored. */
    struct bytes bytes; /* When not. Borrowed. */
};

static inline uint64_t data_ref_size(const struct data_ref *ref) {
    return ref->stored ? ref->blob.size : ref->bytes.size;
}

/* What it adds to the files that a message names. */
static inline uint64_t data_ref_stored_size(const struct data_ref *ref) {
    return ref->stored ? ref->blob.size : 0;
}

void blob_wire(struct wire *wire, struct blob *blob);
void data_ref_wire(struct wire *wire, struct data_ref *ref, uint64_t size_max);

/* These block if the bytes are in a blob. */
bool data_ref_make(struct blob_batch *batch, struct bytes bytes, size_t inline_max,
                   struct data_ref *ref, GError **error);
GBytes *data_ref_load(const struct blobs *blobs, const struct public_key *buyer,
                      const struct data_ref *ref, GError **error);
