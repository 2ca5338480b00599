/* One pass over a file, which copies it, hashes it or both. It blocks. */
#pragma once

#include "files/store/blobs.h"
#include "files/store/chunk_hashes.h"
#include "files/store/hash.h"

struct file_copy {
    const struct blobs *blobs;
    const atomic_bool *stop; /* May be NULL. */
    int from;
    int to;                   /* An empty file, readable if there is a hash; or -1 for no copy. */
    struct disk_gauge *gauge; /* Of the disk of `to`; NULL for the page cache. */
    EVP_MD_CTX *hash; /* Of what the copy holds, even if the original changes. May be NULL. */
    struct chunk_hasher *hasher; /* The same, for a whole blob. */
    bool will_sync; /* Starts writeback early, so that the sync has little to wait for. */
    _Atomic uint64_t *done_bytes; /* Grows as it goes, for another thread to show. May be NULL. */
};

/* Takes the first `size` bytes, sharing blocks where the file system can. A failure leaves its
 * cause in errno: ENODATA if the file is too short, and ECANCELED if blobs_may_continue says no. */
bool file_copy_run(struct file_copy copying, uint64_t size);

/* Opens or creates a file of cache/ so that its transfer can resume: cuts it to `size_max`,
 * feeds it to `hash` and sets `size`. Returns a descriptor that appends to it, or -1. */
int file_copy_resume(struct blobs *blobs, const atomic_bool *stop, const char *name,
                     uint64_t size_max, EVP_MD_CTX *hash, uint64_t *size, GError **error);
