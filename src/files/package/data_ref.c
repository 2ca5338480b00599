#include "files/package/data_ref.h"

void blob_wire(struct wire *wire, struct blob *blob) {
    wire_id(wire, &blob->id);
    wire_u64(wire, &blob->size);
    wire_require(wire, blob->size > 0 && blob->size <= BLOB_BYTES_MAX);
}

void data_ref_wire(struct wire *wire, struct data_ref *ref, uint64_t size_max) {
    wire_bool(wire, &ref->stored);
    if (ref->stored)
        blob_wire(wire, &ref->blob);
    else
        wire_bytes(wire, &ref->bytes, size_max);
    wire_require(wire, data_ref_size(ref) <= size_max);
}

bool data_ref_make(struct blob_batch *batch, struct bytes bytes, size_t inline_max,
                   struct data_ref *ref, GError **error) {
    *ref = (struct data_ref){.stored = bytes.size > inline_max};
    if (ref->stored)
        return batch_add_bytes(batch, bytes, &ref->blob, error);
    ref->bytes = bytes;
    return true;
}

GBytes *data_ref_load(const struct blobs *blobs, const struct public_key *buyer,
                      const struct data_ref *ref, GError **error) {
    if (!ref->stored)
        return g_bytes_new(ref->bytes.data, ref->bytes.size);
    return blobs_map(blobs, &(struct blob_key){*buyer, ref->blob.id}, error);
}
