/* A list of made inputs: those files of a task's producers that its inputs take, under their made
 * paths (job/workflow/made_path.h). A keeper writes one for each seat of a task that reads any. */
#pragma once

#include "files/package/manifest.h"
#include "files/package/package.h"

struct cache;

enum {
    /* Files that were inline in their manifests stay so up to this in all. The rest are packed. */
    MADE_INLINE_BYTES_MAX = 256 << 10,
    MADE_LIST_BYTES_MAX = TREE_BYTES_MAX + (32 << 20),
};

enum made_source {
    MADE_OUTPUT,
    MADE_TEMPORARY_AT_KEEPER,
    MADE_TEMPORARY_AT_SELLER,
    MADE_SOURCE_COUNT
};

/* It borrows the bytes that it was read from. */
struct made_list {
    struct tree tree;
    uint8_t *sources;      /* An enum made_source for each blob. */
    uint32_t *generations; /* For each entry, that of the task that made it (see struct package). */
};

/* Strict. Needs made_list_clear even if it fails. */
bool made_list_read(struct bytes encoded, struct made_list *list);
void made_list_clear(struct made_list *list);

/* Writing one. This touches the disk only to pack files, and to look for temporaries' blobs. */

/* All is borrowed. NULL if the task is faulty. */
struct list_writer *list_writer_new(const struct package *package, uint32_t task,
                                    struct blob_batch *batch, struct cache *cache, GError **error);
void list_writer_free(struct list_writer *writer); /* Accepts NULL. */

struct producer_files {
    uint32_t task;
    const struct manifest *manifest;
    const struct tree *outputs, *temporaries;
};

/* Two producers with one path are FILES_ERROR_INVALID, unless the workflow is ordered by `after`.
 * Then the one that is added first wins. */
bool list_writer_add(struct list_writer *writer, const struct producer_files *producer,
                     GError **error);
/* The encoded list, or NULL. */
GBytes *list_writer_finish(struct list_writer *writer, GError **error);
/* After that, an array of struct blob: those that the list names. */
const GArray *list_writer_blobs(const struct list_writer *writer);
