/* New blobs of one buyer, which become durable together or are dropped together. It blocks. */
#pragma once

#include "files/store/blobs.h"
#include "files/store/pins.h"

struct blob_batch {
    struct blobs *blobs;
    struct public_key buyer;
    const atomic_bool *stop;      /* May be NULL. */
    struct pins *pins;            /* Each blob is pinned here before it becomes durable. */
    GArray *written;              /* NULL at first. */
    _Atomic uint64_t *done_bytes; /* As in struct file_copy, for the files that are read. */
};

bool batch_add_bytes(struct blob_batch *batch, struct bytes bytes, struct blob *blob,
                     GError **error);
/* Takes the first `size` bytes of a file, which `path` names in errors. */
bool batch_add_file(struct blob_batch *batch, int file, uint64_t size, const char *path,
                    struct blob *blob, GError **error);
/* For a file that nothing will change and that is about to be deleted. If the disk lacks room for a
 * copy, takes the file itself by a hard link. False if it did not, which is no error. */
bool batch_link_file(struct blob_batch *batch, int file, uint64_t size, struct blob *blob);
/* Touches no disk if nothing was added. */
bool batch_commit(struct blob_batch *batch, GError **error);
/* Drops what was not committed. The batch can be used again. */
void batch_clear(struct blob_batch *batch);
