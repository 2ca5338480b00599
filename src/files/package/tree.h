/* A list of files, folders and links, as packages and manifests hold it. A file's content is in the
 * list itself or is a range of a blob, which many small files may share. */
#pragma once

#include "files/package/data_ref.h"

enum {
    TREE_ENTRIES_MAX = 4000000,
    TREE_BYTES_MAX = 256 << 20,
    TREE_DEPTH_MAX = 128, /* Of the folders that are read from a disk. */
    TREE_PATH_SIZE = 4096,
    ENTRY_PATH_SIZE = 4001, /* Leaves room for the folders that `fetch` puts in front. */
    TREE_NAME_BYTES_MAX = 255,
    TREE_INLINE_BYTES_MAX = 4096, /* Of all files together. */
    ENTRY_BYTES_MAX = 2 * TREE_PATH_SIZE + 64,
    ENTRY_INLINE = 0,
};

enum entry_kind { ENTRY_FILE, ENTRY_FOLDER, ENTRY_LINK, ENTRY_KIND_COUNT };

struct tree_entry {
    const char *path; /* Plain: see path_is_plain. */
    const char *data; /* A link's target, or an inline file's content. */
    uint64_t size, offset;
    uint32_t blob; /* Counted from 1, or ENTRY_INLINE. */
    uint16_t mode;
    uint8_t kind; /* An enum entry_kind. */
};

/* It borrows the bytes that it was read from. */
struct tree {
    struct blob *blobs;
    struct tree_entry *entries;
    uint32_t blob_count, entry_count;
    uint64_t blob_bytes;
};

void entry_wire(struct wire *wire, struct tree_entry *entry);
/* A string and its NUL, so that a reader's `text` can point into its input. */
void string_wire(struct wire *wire, const char **text, size_t size_max);

/* Strict, since it comes from another peer. No bytes are an empty tree. Needs tree_clear even if it
 * fails. */
bool tree_read(struct bytes encoded, struct tree *tree);
void tree_clear(struct tree *tree);
/* `entries` are those that entry_wire has written. */
GBytes *tree_write(struct blob *blobs, uint32_t blob_count, uint32_t entry_count,
                   struct bytes entries);
/* The blob that holds an entry's content, or NULL. */
const struct blob *tree_blob_of(const struct tree *tree, const struct tree_entry *entry);

/* Empty, or names joined by single slashes, none of them "." or "..". */
bool path_is_plain(const char *path);
/* Byte order, but with a folder's contents straight after it. */
int path_order(const char *a, const char *b);
bool path_is_below(const char *path, const char *folder);
/* "" stands for the top, on either side. */
char *path_join(const char *folder, const char *name);
/* Whether a link at `path` leads to somewhere below the top, provided that every other link does
 * and that the folders above it are real. */
bool link_stays_inside(const char *path, const char *target);
