/* Writes a tree's entries below one folder, and never through a symbolic link, whether the folder
 * had it or the tree brought it. It blocks. */
#pragma once

#include "files/untouched.h"

struct placer {
    struct blobs *blobs;
    struct public_key buyer;
    int root;
    const atomic_bool *stop; /* May be NULL. */
    uid_t user;              /* -1 for our own, as is `group`. */
    gid_t group;
    mode_t modes_allowed;
    /* A file gets its name only once it is whole. */
    bool atomic;
    /* Unless 0, the date of files. If `atomic`, one with it and the right size is left alone. */
    int64_t date_wall_us;
    struct untouched *untouched; /* Told of all that is placed. May be NULL. */
    file_lender *lend;           /* May be NULL. */
    void *lender;
    /* Of the folder's disk; or NULL to copy through the page cache, as suits files that are about
     * to be read and deleted. */
    struct gauge *gauge;
    struct export_counts counts;

    /* The folder and the blob last used, which the next entry is likely to need. */
    char *parent_path;
    int parent, source;
    bool parent_is_new;
    struct id source_id;
};

/* With every mode allowed, and no owner, date or atomicity. */
struct placer placer_of(struct blobs *blobs, const struct public_key *buyer, int root);
/* For results in a user's folder: atomic, and no more open to others than that folder. */
struct placer placer_for_export(struct files *files, const struct public_key *buyer, int root);
void placer_clear(struct placer *placer);
/* Adds what was placed to `counts`, and clears. */
void placer_finish(struct placer *placer, struct export_counts *counts);

/* Writes `entry` at the plain `path`, making the folders above it and replacing any file or link
 * there. `blob` holds its content, or is NULL. Folders are always left open to their owner. */
bool placer_put(struct placer *placer, const char *path, const struct entry *entry,
                const struct blob *blob, GError **error);
/* The same for a file whose `entry->size` bytes come from `write`. */
typedef bool content_writer(void *writer, int file, GError **error);
bool placer_put_written(struct placer *placer, const char *path, const struct entry *entry,
                        content_writer *write, void *writer, GError **error);
/* Gives the placer's date to a folder that it has put. */
bool placer_date_folder(struct placer *placer, const char *path, GError **error);
/* Removes what an atomic, dated placer_put of `entry` wrote, unless it has changed since. A folder
 * goes only if it is empty. Returns whether it went. */
bool placer_take_away(struct placer *placer, const char *path, const struct entry *entry);
/* All of a tree, below `folder`. */
bool placer_put_tree(struct placer *placer, const char *folder, const struct tree *tree,
                     GError **error);
