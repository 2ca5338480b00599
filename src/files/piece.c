#include "files/piece.h"

void blob_wire(struct wire *wire, struct blob *blob) {
    wire_id(wire, &blob->id);
    wire_u64(wire, &blob->size);
    wire_require(wire, blob->size > 0 && blob->size <= BLOB_BYTES_MAX);
}

void piece_wire(struct wire *wire, struct piece *piece, uint64_t size_max) {
    wire_bool(wire, &piece->stored);
    if (piece->stored)
        blob_wire(wire, &piece->blob);
    else
        wire_bytes(wire, &piece->bytes, size_max);
    wire_require(wire, piece_size(piece) <= size_max);
}

bool piece_make(struct batch *batch, struct bytes bytes, size_t inline_max, struct piece *piece,
                GError **error) {
    *piece = (struct piece){.stored = bytes.size > inline_max};
    if (piece->stored)
        return batch_add_bytes(batch, bytes, &piece->blob, error);
    piece->bytes = bytes;
    return true;
}

GBytes *piece_load(const struct blobs *blobs, const struct public_key *buyer,
                   const struct piece *piece, GError **error) {
    if (!piece->stored)
        return g_bytes_new(piece->bytes.data, piece->bytes.size);
    return blobs_map(blobs, &(struct blob_key){*buyer, piece->blob.id}, error);
}
