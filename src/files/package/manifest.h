/* A result's manifest: its stdout, its stderr, and the trees of its outputs, and of its temporaries
 * or its checkpoint. */
#pragma once

#include "files/package/tree.h"
#include "job/recipe.h"
#include "market/result.h"

struct manifest {
    struct data_ref streams[STREAM_COUNT];
    struct data_ref tree;
    struct data_ref temporaries; /* A tree too. Its blobs stay with the seller. */
    struct data_ref checkpoint;  /* Likewise a tree. */
    /* For each of its entries, how much older it is than the newest, in microseconds. */
    struct data_ref checkpoint_ages;
};

enum { AGE_BYTES = 8 }; /* Least significant first. */

/* The most that a tree holds inline, and the most that the trees and ages do together. */
enum { MANIFEST_INLINE_BYTES_MAX = 5 * 1024, MANIFEST_TREES_BYTES_MAX = 8000 };

/* With nothing in it, it takes no bytes. */
struct bytes manifest_write(struct manifest *manifest, uint8_t buffer[static MANIFEST_BYTES_MAX]);
/* Strict. The manifest borrows the result's bytes, and is empty after a failure. */
bool manifest_read(const struct result *result, struct manifest *manifest, GError **error);
/* What it names by hash, leaving out the blobs of its trees. */
uint64_t manifest_stored_bytes(const struct manifest *manifest);
/* Covers how the run ended, its stdout, its outputs and its temporaries. */
struct id manifest_digest(const struct manifest *manifest, const struct result *result);
/* The `made` of a workflow's successful task, whose `stream_names` these are. It covers the
 * outputs, the temporaries and the streams that have a name, and is never 0. */
uint64_t manifest_made(const struct manifest *manifest, char *const stream_names[STREAM_COUNT]);

static inline bool manifest_has_checkpoint(const struct manifest *manifest) {
    return data_ref_size(&manifest->checkpoint) > 0;
}

/* Equal for checkpoints whose files are equal, whatever was printed. */
struct id manifest_checkpoint_digest(const struct manifest *manifest);

/* A manifest with its trees. Zeroed, it is empty. */
struct result_contents {
    struct manifest manifest;
    struct tree tree, temporaries, checkpoint;
    GBytes *tree_bytes, *temporaries_bytes, *checkpoint_bytes;
};

/* Leaves `temporaries` empty. Blocks if a tree is stored. Needs contents_clear even if it fails.
 */
bool contents_load(struct result_contents *contents, const struct blobs *blobs,
                   const struct public_key *buyer, const struct result *result, GError **error);
/* Adds the temporaries to contents whose manifest has been read. Blocks if their tree is stored. */
bool contents_load_temporaries(struct result_contents *contents, const struct blobs *blobs,
                               const struct public_key *buyer, GError **error);
/* The same for the checkpoint, which contents_load does include. */
bool contents_load_checkpoint(struct result_contents *contents, const struct blobs *blobs,
                              const struct public_key *buyer, GError **error);
void contents_clear(struct result_contents *contents);
/* Visits each blob that a run needs to go on from the checkpoint: those of its files and ages and
 * of the streams.  */
typedef void blob_visitor(void *owner, const struct blob *blob);
void contents_visit_checkpoint(const struct result_contents *contents, blob_visitor *visit,
                               void *owner);
#define CLEARING_CONTENTS __attribute__((cleanup(contents_clear)))

/* A stream as a file's entry. `blob` is set to what holds it, or NULL. */
struct tree_entry manifest_stream_entry(const struct manifest *manifest, enum stream stream,
                                        const struct blob **blob);
/* NULL if the tree, which is in path order, has nothing at `path`. */
const struct tree_entry *outputs_find(const struct tree *tree, const char *path);
