#include "run/runner/unpack.h"

#include "files/store/disk.h"
#include "run/sandbox/run_limits.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 256 * 1024, RESOLVE_TRIES = 100 };

struct image_unpacker {
    struct archive *reader;
    int root;
    uint64_t bytes_left;
    const atomic_bool *abandoned;
    GError **error;
};

static bool refuse(struct image_unpacker *unpacking, const char *why, const char *what) {
    return input_fail(unpacking->error, "the image %s%s", why, what ? what : "");
}

static bool refuse_damaged(struct image_unpacker *unpacking) {
    return refuse(unpacking,
                  "is not a whole tar archive: ", archive_error_string(unpacking->reader));
}

static bool fail_at(struct image_unpacker *unpacking, const char *path) {
    if (errno == ENOSPC || errno == EDQUOT || errno == EIO || errno == EMFILE || errno == ENOMEM)
        return errno_fail(unpacking->error, "cannot unpack the image");
    return refuse(unpacking, "has an entry that cannot be made: ", path);
}

static bool spend(struct image_unpacker *unpacking, uint64_t bytes) {
    errno = ECANCELED;
    if (*unpacking->abandoned)
        return errno_fail(unpacking->error, "cannot unpack the image");
    if (bytes > unpacking->bytes_left)
        return refuse(unpacking, "unpacks to more than the seller's disk limit", NULL);
    unpacking->bytes_left -= bytes;
    return true;
}

/* Resolves `path` as if the image were the root. A mount or rename anywhere on the machine makes
 * the kernel ask for another try. */
static int open_folder(int root, const char *path) {
    int folder = -1;
    errno = EAGAIN;
    for (int i = 0; i < RESOLVE_TRIES && folder < 0 && errno == EAGAIN; i++)
        folder = disk_open(root, path, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_XDEV);
    return folder;
}

static bool make_folder_at(int parent, const char *name) {
    if (mkdirat(parent, name, 0755) < 0)
        return errno == EEXIST;
    return fchmodat(parent, name, 0755, 0) == 0; /* Whatever the umask. */
}

/* Archives need not list the folders that their files are in. */
static int open_parent(struct image_unpacker *unpacking, const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    int folder = open_folder(unpacking->root, parent);
    if (folder >= 0 || errno != ENOENT || strcmp(parent, path) == 0)
        return folder;
    g_autofree char *name = g_path_get_basename(parent);
    CLOSING int grandparent = open_parent(unpacking, parent);
    unpacking->bytes_left -= MIN(unpacking->bytes_left, ENTRY_DISK_BYTES);
    return grandparent >= 0 && make_folder_at(grandparent, name)
               ? open_folder(unpacking->root, parent)
               : -1;
}

static bool write_content(struct image_unpacker *unpacking, int file, const char *path) {
    const void *block;
    size_t size;
    la_int64_t offset;
    int status;
    while ((status = archive_read_data_block(unpacking->reader, &block, &size, &offset)) ==
           ARCHIVE_OK) {
        if (!spend(unpacking, size))
            return false;
        if (lseek(file, offset, SEEK_SET) < 0 || !disk_write(file, (struct bytes){block, size}))
            return fail_at(unpacking, path);
    }
    return status == ARCHIVE_EOF || refuse_damaged(unpacking);
}

static bool make_file(struct image_unpacker *unpacking, struct archive_entry *entry, int parent,
                      const char *name) {
    const char *path = archive_entry_pathname(entry);
    CLOSING int file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_at(unpacking, path);
    if (!write_content(unpacking, file, path))
        return false;
    /* Python trusts its compiled files by their sources' dates. */
    struct timespec dated = {.tv_sec = archive_entry_mtime(entry)};
    return (ftruncate(file, archive_entry_size(entry)) == 0 &&
            fchmod(file, archive_entry_perm(entry) & 0111 ? 0755 : 0644) == 0 &&
            futimens(file, (struct timespec[]){dated, dated}) == 0) ||
           fail_at(unpacking, path);
}

static bool make_hard_link(int root, const char *target, int parent, const char *name) {
    g_autofree char *target_parent = g_path_get_dirname(target);
    g_autofree char *target_name = g_path_get_basename(target);
    CLOSING int folder = open_folder(root, target_parent);
    return folder >= 0 && linkat(folder, target_name, parent, name, 0) == 0;
}

static bool make_entry(struct image_unpacker *unpacking, struct archive_entry *entry) {
    const char *given = archive_entry_pathname(entry);
    if (!given || strlen(given) >= PATH_MAX)
        return refuse(unpacking, "has an entry without a usable name", NULL);
    g_autofree char *path = g_canonicalize_filename(given, "/");
    g_autofree char *name = g_path_get_basename(path);
    if (name[0] == '/')
        return true;
    CLOSING int parent = open_parent(unpacking, path);
    if (parent < 0)
        return fail_at(unpacking, given);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return make_folder_at(parent, name) || fail_at(unpacking, given);
    unlinkat(parent, name, 0); /* A later entry replaces an earlier one. */
    if (archive_entry_hardlink(entry))
        return make_hard_link(unpacking->root, archive_entry_hardlink(entry), parent, name) ||
               fail_at(unpacking, given);
    if (archive_entry_symlink(entry))
        return symlinkat(archive_entry_symlink(entry), parent, name) == 0 ||
               fail_at(unpacking, given);
    return archive_entry_filetype(entry) != AE_IFREG || make_file(unpacking, entry, parent, name);
}

static bool make_entries(struct image_unpacker *unpacking) {
    struct archive_entry *entry;
    int status;
    /* A warning is about a name that does not fit the locale, whose bytes are kept. */
    while ((status = archive_read_next_header(unpacking->reader, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        if (!spend(unpacking, ENTRY_DISK_BYTES) || !make_entry(unpacking, entry))
            return false;
    }
    return status == ARCHIVE_EOF || refuse_damaged(unpacking);
}

static bool holds(int root, const char *name) {
    return faccessat(root, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool check_is_root(struct image_unpacker *unpacking) {
    int root = unpacking->root;
    if (holds(root, "oci-layout") || (holds(root, "manifest.json") && holds(root, "repositories")))
        return refuse(unpacking, "holds layers; make it with `docker export`, not `save`", NULL);
    return true;
}

bool unpack_image(int archive, int root, uint64_t *bytes_left, const atomic_bool *abandoned,
                  GError **error) {
    struct image_unpacker unpacking = {archive_read_new(), root, *bytes_left, abandoned, error};
    /* Named one by one, since "all" would run outside programs on a stranger's bytes. */
    archive_read_support_format_tar(unpacking.reader);
    archive_read_support_filter_gzip(unpacking.reader);
    archive_read_support_filter_bzip2(unpacking.reader);
    archive_read_support_filter_xz(unpacking.reader);
    archive_read_support_filter_zstd(unpacking.reader);
    bool unpacked = archive_read_open_fd(unpacking.reader, archive, READ_BYTES) == ARCHIVE_OK
                        ? make_entries(&unpacking) && check_is_root(&unpacking)
                        : refuse_damaged(&unpacking);
    archive_read_free(unpacking.reader);
    *bytes_left = unpacking.bytes_left;
    return unpacked;
}
