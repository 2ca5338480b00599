/* One tree made from the outputs of many results. Two of them may hold the same path only with the
 * same content. A conflict is FILES_ERROR_INVALID, and names the path. It blocks. */
#pragma once

#include "files/package/tree.h"

struct merged_tree;

/* The batch outlives it. The blobs of all trees are in the batch's store. */
struct merged_tree *merged_tree_new(struct blob_batch *batch);
void merged_tree_free(struct merged_tree *merged);

/* `job` made the outputs. */
bool merged_tree_add(struct merged_tree *merged, const struct tree *outputs, const struct id *job,
                     GError **error);
/* Whether another input could be laid out at `path` too. `blob` holds the entry's content, or is
 * NULL. An `entry` of NULL stands for a file whose content is unknown. */
bool merged_tree_allows(struct merged_tree *merged, const char *path,
                        const struct tree_entry *entry, const struct blob *blob, GError **error);
/* Adds the encoded tree to the batch. It is never empty. */
bool merged_tree_store(struct merged_tree *merged, struct blob *list, GError **error);
/* After that, an array of struct blob: those that the tree names. */
const GArray *merged_tree_blobs(const struct merged_tree *merged);
