#include "files/package/checkpoint_layout.h"

#include "files/package/declared_outputs.h"
#include "files/store/disk.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

/* A checkpoint of changes lacks the inputs that were left alone, so it cannot show a deletion. */
bool checkpoint_removes(const struct tree *checkpoint, char *const *patterns, const char *path,
                        enum entry_kind kind) {
    const struct tree_entry *saved = outputs_find(checkpoint, path);
    if (saved)
        return saved->kind != kind;
    if (!outputs_are_changes(patterns))
        return *path && declared_covers(patterns, path);
    g_autofree char *above = g_strdup(path);
    for (char *slash; !saved && (slash = strrchr(above, '/'));) {
        *slash = '\0';
        saved = outputs_find(checkpoint, above);
    }
    return saved && saved->kind != ENTRY_FOLDER;
}

static bool has_content(const struct tree_writer *writer, const struct tree_entry *entry,
                        const struct blob *blob) {
    CLOSING int file =
        disk_open(writer->root, entry->path, O_RDONLY, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    g_autoptr(GMappedFile) input = file < 0 ? NULL : g_mapped_file_new_from_fd(file, false, NULL);
    g_autoptr(GBytes) stored =
        input && blob ? blobs_map(writer->blobs, &(struct blob_key){writer->buyer, blob->id}, NULL)
                      : NULL;
    if (!input || (blob && (!stored || g_bytes_get_size(stored) != blob->size)))
        return false;
    const void *content = blob ? bytes_of(stored).data + entry->offset : (const void *)entry->data;
    return memcmp(g_mapped_file_get_contents(input), content, entry->size) == 0;
}

static bool is_unchanged_input(const struct tree_writer *writer, const struct untouched *inputs,
                               const struct tree_entry *entry, const struct blob *blob) {
    struct stat status;
    if (!inputs || entry->kind == ENTRY_FOLDER ||
        fstatat(writer->root, entry->path, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !untouched_has(inputs, entry->path, &status))
        return false;
    char target[TREE_PATH_SIZE] = "";
    if (entry->kind == ENTRY_LINK)
        return readlinkat(writer->root, entry->path, target, sizeof target - 1) > 0 &&
               strcmp(target, entry->data) == 0;
    return (uint64_t)status.st_size == entry->size &&
           (status.st_mode & ACCESSPERMS) == entry->mode &&
           (entry->size == 0 || has_content(writer, entry, blob));
}

static int64_t date_of(GBytes *ages, uint32_t index, int64_t newest_wall_us) {
    uint64_t age_us;
    memcpy(&age_us, bytes_of(ages).data + (size_t)index * AGE_BYTES, AGE_BYTES);
    return newest_wall_us - (int64_t)MIN(GUINT64_FROM_LE(age_us), (uint64_t)newest_wall_us - 1);
}

/* Folders are dated in a second pass, since placing anything in one moves its date. */
bool checkpoint_write(const struct result_contents *contents, int64_t newest_wall_us,
                      struct tree_writer *writer, GError **error) {
    const struct tree *tree = &contents->checkpoint;
    g_autoptr(GBytes) ages =
        data_ref_load(writer->blobs, &writer->buyer, &contents->manifest.checkpoint_ages, error);
    struct untouched *inputs = g_steal_pointer(&writer->untouched);
    bool written = ages != NULL;
    for (uint32_t i = 0; written && i < tree->entry_count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        const struct blob *blob = tree_blob_of(tree, entry);
        if (is_unchanged_input(writer, inputs, entry, blob))
            continue;
        writer->date_wall_us = date_of(ages, i, newest_wall_us);
        written = tree_writer_put(writer, entry->path, entry, blob, error);
    }
    for (uint32_t i = 0; written && i < tree->entry_count; i++) {
        writer->date_wall_us = date_of(ages, i, newest_wall_us);
        written = tree->entries[i].kind != ENTRY_FOLDER ||
                  tree_writer_date_folder(writer, tree->entries[i].path, error);
    }
    writer->untouched = inputs;
    return written;
}
