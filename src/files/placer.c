#include "files/placer.h"

#include "files/disk.h"
#include "files/draft.h"
#include "files/pump.h"
#include "files/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

enum { COPY_STEP_BYTES = 64 << 20, FOLDER_MODE = 0755 };

/* What is being placed. */
struct item {
    const char *path;
    const struct entry *entry;
    const struct blob *blob;
    content_writer *write; /* Unless NULL, where the content comes from. */
    void *writer;
};

struct placer placer_of(struct blobs *blobs, const struct public_key *buyer, int root) {
    return (struct placer){
        .blobs = blobs,
        .buyer = *buyer,
        .root = root,
        .user = (uid_t)-1,
        .group = (gid_t)-1,
        .modes_allowed = ACCESSPERMS,
        .parent = -1,
        .source = -1,
    };
}

/* The daemon's umask is not the user's, but the folder's own mode shows whom they let in. */
struct placer placer_for_export(struct files *files, const struct public_key *buyer, int root) {
    struct stat status = {0};
    fstat(root, &status);
    struct placer placer = placer_of(&files->blobs, buyer, root);
    placer.atomic = true;
    placer.gauge = &files->export_gauge;
    placer.modes_allowed = S_IRWXU | (status.st_mode & (S_IRWXG | S_IROTH | S_IXOTH));
    if (status.st_mode & S_ISVTX)
        placer.modes_allowed &= ~S_IWGRP;
    return placer;
}

void placer_finish(struct placer *placer, struct export_counts *counts) {
    counts->files += placer->counts.files;
    counts->bytes += placer->counts.bytes;
    counts->unchanged += placer->counts.unchanged;
    placer_clear(placer);
}

void placer_clear(struct placer *placer) {
    g_clear_pointer(&placer->parent_path, g_free);
    disk_close(&placer->parent);
    disk_close(&placer->source);
}

static bool fail_to_write(const char *path, GError **error) {
    if (errno == ELOOP || errno == ENOTDIR)
        return files_fail(error, FILES_ERROR_INVALID,
                          "cannot write '%s': a file or symbolic link is where a folder must be",
                          path);
    if (errno == EISDIR || errno == ENAMETOOLONG)
        return files_fail(error, FILES_ERROR_INVALID, "cannot write '%s': %s", path,
                          g_strerror(errno));
    return files_fail_on_disk(error, "cannot write '%s'", path);
}

static bool changes_owner(const struct placer *placer) {
    return placer->user != (uid_t)-1 || placer->group != (gid_t)-1;
}

static bool set_owner_and_mode(const struct placer *placer, int descriptor, mode_t mode) {
    return fchmod(descriptor, mode & placer->modes_allowed) == 0 &&
           (!changes_owner(placer) || fchown(descriptor, placer->user, placer->group) == 0);
}

static int open_below(int folder, const char *path) {
    return disk_open(folder, *path ? path : ".", O_RDONLY | O_DIRECTORY,
                     RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

static void set_parent(struct placer *placer, const char *path, int folder, bool is_new) {
    disk_close(&placer->parent);
    g_free(placer->parent_path);
    placer->parent_path = g_strdup(path);
    placer->parent = folder;
    placer->parent_is_new = is_new;
}

static const char *enter_parent(struct placer *placer, const char *path);

/* Makes `path`, created with `mode` if need be, the current parent. */
static bool enter(struct placer *placer, const char *path, mode_t mode) {
    if (g_strcmp0(path, placer->parent_path) == 0)
        return true;
    int folder = open_below(placer->root, path);
    if (folder >= 0) {
        set_parent(placer, path, folder, false);
        return true;
    }
    const char *name = errno == ENOENT && *path ? enter_parent(placer, path) : NULL;
    if (!name || (mkdirat(placer->parent, name, S_IRWXU) != 0 && errno != EEXIST) ||
        (folder = open_below(placer->parent, name)) < 0)
        return false;
    set_parent(placer, path, folder, true);
    return set_owner_and_mode(placer, folder, mode | S_IRWXU);
}

/* Returns the last name of `path`, or NULL. */
static const char *enter_parent(struct placer *placer, const char *path) {
    const char *slash = strrchr(path, '/');
    g_autofree char *parent = g_strndup(path, slash ? slash - path : 0);
    return !enter(placer, parent, FOLDER_MODE) ? NULL : slash ? slash + 1 : path;
}

static bool is_unchanged(const struct placer *placer, const char *name, const struct item *item) {
    const struct entry *entry = item->entry;
    struct stat status;
    if (!placer->atomic || placer->date_wall_us == 0 || placer->parent_is_new ||
        fstatat(placer->parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    uint64_t size = entry->kind == ENTRY_LINK ? strlen(entry->data) : item->entry->size;
    /* Some file systems keep whole seconds only. */
    return (entry->kind == ENTRY_LINK ? S_ISLNK(status.st_mode) : S_ISREG(status.st_mode)) &&
           (uint64_t)status.st_size == size &&
           status.st_mtim.tv_sec == placer->date_wall_us / SECOND_US &&
           (status.st_mtim.tv_nsec == 0 ||
            status.st_mtim.tv_nsec == placer->date_wall_us % SECOND_US * 1000);
}

static bool open_source(struct placer *placer, const struct blob *blob, GError **error) {
    if (placer->source >= 0 && id_equal(&placer->source_id, &blob->id))
        return true;
    disk_close(&placer->source);
    placer->source_id = blob->id;
    placer->source = blobs_open(placer->blobs, &(struct blob_key){placer->buyer, blob->id}, error);
    return placer->source >= 0;
}

static bool is_whole_blob(const struct item *item) {
    return item->blob && item->entry->size == item->blob->size;
}

static struct timespec date_of(const struct placer *placer) {
    return (struct timespec){placer->date_wall_us / SECOND_US,
                             placer->date_wall_us % SECOND_US * 1000};
}

static bool is_lent(struct placer *placer, const struct item *item) {
    return placer->lend && is_whole_blob(item) && item->entry->size >= LEND_BYTES_MIN &&
           open_source(placer, item->blob, NULL) &&
           placer->lend(placer->lender, item->path, placer->source, item->entry->mode,
                        date_of(placer));
}

static bool copy_in_bulk(struct placer *placer, const struct item *item, int file, GError **error) {
    if (!open_source(placer, item->blob, error))
        return false;
    struct pump pump = {
        .blobs = placer->blobs,
        .stop = placer->stop,
        .from = {placer->source, &placer->blobs->gauge},
        .to = {file, placer->gauge},
    };
    return pump_run(pump, item->entry->size) ||
           (blobs_carry_on(placer->blobs, placer->stop, error) && fail_to_write(item->path, error));
}

static bool append(struct placer *placer, const struct item *item, int file, GError **error) {
    const struct entry *entry = item->entry;
    if (!item->blob)
        return disk_write(file, (struct bytes){(const uint8_t *)entry->data, entry->size}) ||
               fail_to_write(item->path, error);
    if (!open_source(placer, item->blob, error))
        return false;
    for (uint64_t done = 0; done < entry->size; done += COPY_STEP_BYTES) {
        if (!blobs_carry_on(placer->blobs, placer->stop, error))
            return false;
        uint64_t step = MIN(entry->size - done, COPY_STEP_BYTES);
        if (!disk_copy(placer->source, entry->offset + done, step, file))
            return fail_to_write(item->path, error);
    }
    return true;
}

static bool copy_content(struct placer *placer, const struct item *item, int file, GError **error) {
    if (item->write)
        return item->write(item->writer, file, error);
    if (is_whole_blob(item) && gauge_for(placer->gauge, item->entry->size))
        return copy_in_bulk(placer, item, file, error);
    return append(placer, item, file, error);
}

static int create_file(int folder, const char *name) {
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int file = openat(folder, name, flags, S_IRUSR | S_IWUSR);
    if (file < 0 && errno == EEXIST && unlinkat(folder, name, 0) == 0)
        file = openat(folder, name, flags, S_IRUSR | S_IWUSR);
    return file;
}

/* A NULL `name` means that `descriptor` is the file itself, and not its folder. */
static bool set_date(const struct placer *placer, int descriptor, const char *name) {
    struct timespec dates[] = {date_of(placer), date_of(placer)};
    return placer->date_wall_us == 0 ||
           (name ? utimensat(descriptor, name, dates, AT_SYMLINK_NOFOLLOW)
                 : futimens(descriptor, dates)) == 0;
}

static bool fill(struct placer *placer, const struct item *item, int file, GError **error) {
    return copy_content(placer, item, file, error) &&
           ((set_owner_and_mode(placer, file, item->entry->mode | S_IRUSR) &&
             set_date(placer, file, NULL)) ||
            fail_to_write(item->path, error));
}

static bool write_in_place(struct placer *placer, const struct item *item, const char *name,
                           GError **error) {
    int file = create_file(placer->parent, name);
    if (file < 0)
        return fail_to_write(item->path, error);
    bool written = fill(placer, item, file, error);
    /* A network file system reports a full disk only now. */
    return close(file) == 0 ? written : written && fail_to_write(item->path, error);
}

static bool write_as_draft(struct placer *placer, const struct item *item, const char *name,
                           GError **error) {
    struct draft draft;
    bool written = (draft_open(&draft, placer->parent, name, S_IRUSR | S_IWUSR) ||
                    fail_to_write(item->path, error)) &&
                   fill(placer, item, draft.file, error) &&
                   (draft_publish(&draft) || fail_to_write(item->path, error));
    draft_clear(&draft);
    return written;
}

static bool write_link(struct placer *placer, const struct item *item, const char *name,
                       GError **error) {
    return ((unlinkat(placer->parent, name, 0) == 0 || errno == ENOENT) &&
            symlinkat(item->entry->data, placer->parent, name) == 0 &&
            (!changes_owner(placer) || fchownat(placer->parent, name, placer->user, placer->group,
                                                AT_SYMLINK_NOFOLLOW) == 0) &&
            set_date(placer, placer->parent, name)) ||
           fail_to_write(item->path, error);
}

static bool write_item(struct placer *placer, const struct item *item, const char *name,
                       GError **error) {
    if (item->entry->kind == ENTRY_LINK)
        return write_link(placer, item, name, error);
    if (placer->atomic && (item->entry->size > 0 || !placer->parent_is_new))
        return write_as_draft(placer, item, name, error);
    return write_in_place(placer, item, name, error);
}

static bool put(struct placer *placer, const struct item *item, GError **error) {
    const char *path = item->path;
    const struct entry *entry = item->entry;
    if (!blobs_carry_on(placer->blobs, placer->stop, error))
        return false;
    if (!path_is_plain(path) || (*path == '\0' && entry->kind != ENTRY_FOLDER))
        return files_fail(error, FILES_ERROR_INVALID, "'%s' is no name for a file", path);
    if (entry->kind == ENTRY_FOLDER)
        return enter(placer, path, entry->mode) || fail_to_write(path, error);
    const char *name = enter_parent(placer, path);
    if (!name)
        return fail_to_write(path, error);
    if (is_unchanged(placer, name, item)) {
        placer->counts.unchanged++;
        return true;
    }
    if (!is_lent(placer, item) && !write_item(placer, item, name, error))
        return false;
    placer->counts.files++;
    placer->counts.bytes += item->entry->size;
    return true;
}

bool placer_put(struct placer *placer, const char *path, const struct entry *entry,
                const struct blob *blob, GError **error) {
    bool placed = put(placer, &(struct item){.path = path, .entry = entry, .blob = blob}, error);
    if (placed && placer->untouched)
        untouched_note(placer->untouched, placer->root, path);
    return placed;
}

bool placer_put_written(struct placer *placer, const char *path, const struct entry *entry,
                        content_writer *write, void *writer, GError **error) {
    return put(placer, &(struct item){path, entry, NULL, write, writer}, error);
}

bool placer_date_folder(struct placer *placer, const char *path, GError **error) {
    const char *name = enter_parent(placer, path);
    return (name && set_date(placer, placer->parent, name)) || fail_to_write(path, error);
}

bool placer_take_away(struct placer *placer, const char *path, const struct entry *entry) {
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    set_parent(placer, NULL, open_below(placer->root, parent), false);
    if (entry->kind == ENTRY_FOLDER)
        return unlinkat(placer->parent, name, AT_REMOVEDIR) == 0;
    return is_unchanged(placer, name, &(struct item){.entry = entry}) &&
           unlinkat(placer->parent, name, 0) == 0;
}

bool placer_put_tree(struct placer *placer, const char *folder, const struct tree *tree,
                     GError **error) {
    for (uint32_t i = 0; i < tree->entry_count; i++) {
        const struct entry *entry = &tree->entries[i];
        g_autofree char *path = path_join(folder, entry->path);
        if (!placer_put(placer, path, entry, tree_blob_of(tree, entry), error))
            return false;
    }
    return true;
}
