/* A result's manifest: its stdout, its stderr and the tree of its outputs. */
#pragma once

#include "files/package/tree.h"
#include "job/recipe.h"
#include "market/result.h"

struct manifest {
    struct data_ref streams[STREAM_COUNT];
    struct data_ref tree;
};

/* The most that each part holds inline. Three of this size fit MANIFEST_BYTES_MAX. */
enum { MANIFEST_INLINE_BYTES_MAX = 5 * 1024 };

/* With nothing in it, it takes no bytes. */
struct bytes manifest_write(struct manifest *manifest, uint8_t buffer[static MANIFEST_BYTES_MAX]);
/* Strict. The manifest borrows the result's bytes, and is empty after a failure. */
bool manifest_read(const struct result *result, struct manifest *manifest, GError **error);
/* What it names by hash, leaving out the blobs of its tree. */
uint64_t manifest_stored_bytes(const struct manifest *manifest);
/* Covers how the run ended, its stdout and its outputs. */
struct id manifest_digest(const struct manifest *manifest, const struct result *result);

/* A manifest with its tree. Zeroed, it is empty. */
struct result_contents {
    struct manifest manifest;
    struct tree tree;
    GBytes *tree_bytes;
};

/* Blocks if the tree is stored. Needs contents_clear even if it fails. */
bool contents_load(struct result_contents *contents, const struct blobs *blobs,
                   const struct public_key *buyer, const struct result *result, GError **error);
void contents_clear(struct result_contents *contents);
#define CLEARING_CONTENTS __attribute__((cleanup(contents_clear)))

/* A stream as a file's entry. `blob` is set to what holds it, or NULL. */
struct tree_entry manifest_stream_entry(const struct manifest *manifest, enum stream stream,
                                        const struct blob **blob);
/* NULL if the tree, which is in path order, has nothing at `path`. */
const struct tree_entry *outputs_find(const struct tree *tree, const char *path);
