/* Whole blobs in new/ that may be read while they are being synced. Any thread may call it. */
#pragma once

#include "files/store/blob.h"

enum { STAGED_NAME_SIZE = 24 };

struct staged_blob {
    struct blob_key key;
    char name[STAGED_NAME_SIZE]; /* In new/. */
};

struct staged_blobs *staged_blobs_new(void);
void staged_blobs_free(struct staged_blobs *all);

/* Borrows `blob` until it is removed. Several may have one key. */
void staged_blobs_add(struct staged_blobs *all, const struct staged_blob *blob);
void staged_blobs_remove(struct staged_blobs *all, const struct staged_blob *blob);
/* A read-only descriptor of a file in `folder` that has this key, or -1 with the cause in errno. */
int staged_blobs_open(struct staged_blobs *all, int folder, const struct blob_key *key);
