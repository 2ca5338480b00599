/* One tree made from the outputs of many results. Two of them may hold the same path only with the
 * same content. A conflict is FILES_ERROR_INVALID, and names the path. It blocks. */
#pragma once

#include "files/package/tree.h"

struct merged_tree;

/* The batch outlives it. Inline files stay so up to `inline_bytes_max` in all, and the rest are
 * packed. */
struct merged_tree *merged_tree_new(struct blob_batch *batch, size_t inline_bytes_max);
void merged_tree_free(struct merged_tree *merged);

/* `job` made the outputs. Their blobs are in the batch's store. */
bool merged_tree_add(struct merged_tree *merged, const struct tree *outputs, const struct id *job,
                     GError **error);
/* Whether another input could be laid out at `path` too. `blob` holds the entry's content, or is
 * NULL. An `entry` of NULL stands for a file whose content is unknown. */
bool merged_tree_allows(struct merged_tree *merged, const char *path,
                        const struct tree_entry *entry, const struct blob *blob, GError **error);

/* Or entries are added one at a time, where nothing is in their way, and no content is read. */

struct merged_entry {
    uint32_t task; /* That made it. */
    enum entry_kind kind;
};

/* Finds what is in the way: the entry at `path`, or one above it that is no folder. */
bool merged_tree_find(const struct merged_tree *merged, const char *path,
                      struct merged_entry *found);
bool merged_tree_add_entry(struct merged_tree *merged, const struct tree_entry *entry,
                           const struct blob *blob, uint32_t task, GError **error);

/* The encoded tree, which is never empty; or NULL. */
GBytes *merged_tree_finish(struct merged_tree *merged, GError **error);
/* An array of struct blob: those that the tree names. The last pack is known only once finished. */
const GArray *merged_tree_blobs(const struct merged_tree *merged);
