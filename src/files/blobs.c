#include "files/blobs.h"

#include "files/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int open_part(int store, const char *name) {
    if (mkdirat(store, name, 0700) != 0 && errno != EEXIST)
        return -1;
    return openat(store, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void empty_folder(int folder) {
    g_autoptr(GPtrArray) names = disk_list(folder);
    for (unsigned i = 0; names && i < names->len; i++)
        unlinkat(folder, names->pdata[i], 0);
}

bool blobs_init(struct blobs *blobs, const char *folder, const struct public_key *self,
                GError **error) {
    *blobs = (struct blobs){.kept = -1, .cache = -1, .fresh = -1, .self = *self};
    g_mutex_init(&blobs->lock);
    CLOSING int store = open_part(AT_FDCWD, folder);
    if (store < 0 || fstatat(store, "..", &blobs->home, 0) != 0 ||
        (blobs->kept = open_part(store, "kept")) < 0 ||
        (blobs->cache = open_part(store, "cache")) < 0 ||
        (blobs->fresh = open_part(store, "new")) < 0 || fsync(store) != 0)
        return files_fail_on_disk(error, "cannot open the file store %s", folder);
    empty_folder(blobs->fresh);
    return true;
}

void blobs_close(struct blobs *blobs) {
    disk_close(&blobs->kept);
    disk_close(&blobs->cache);
    disk_close(&blobs->fresh);
    g_mutex_clear(&blobs->lock);
}

int blob_key_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct blob_key));
}

const char *blob_name(const struct blob_key *key, char name[static BLOB_NAME_SIZE]) {
    struct id buyer;
    memcpy(&buyer, &key->buyer, sizeof buyer);
    id_to_text(&buyer, name);
    name[ID_TEXT_SIZE - 1] = '-';
    id_to_text(&key->id, name + ID_TEXT_SIZE);
    return name;
}

bool blob_key_from_name(const char *name, struct blob_key *key) {
    char first[ID_TEXT_SIZE];
    struct id buyer;
    if (g_strlcpy(first, name, sizeof first) != BLOB_NAME_SIZE - 1 || !id_from_text(first, &buyer))
        return false;
    memcpy(&key->buyer, &buyer, sizeof buyer);
    return id_from_text(name + ID_TEXT_SIZE, &key->id);
}

bool blobs_carry_on(const struct blobs *blobs, const atomic_bool *stop, GError **error) {
    if (blobs->closing || (stop && *stop))
        return files_fail(error, FILES_ERROR_BROKEN, "stopped before the files were complete");
    return true;
}

struct disk_space blobs_disk(const struct blobs *blobs) {
    struct statvfs disk = {0};
    fstatvfs(blobs->kept, &disk);
    return (struct disk_space){disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}

uint64_t disk_shortfall(struct disk_space disk, uint64_t bytes) {
    enum { RESERVE_BYTES_MAX = 256 << 20, RESERVE_SHARE = 20 };
    uint64_t needed = bytes + MIN(disk.total_bytes / RESERVE_SHARE, RESERVE_BYTES_MAX);
    return needed - MIN(needed, disk.free_bytes);
}

bool blobs_make_room(const struct blobs *blobs, uint64_t bytes) {
    uint64_t shortfall = disk_shortfall(blobs_disk(blobs), bytes);
    return shortfall == 0 || blobs->evict(blobs->evict_owner, shortfall);
}

bool blobs_find_kept(const struct blobs *blobs, const struct blob_key *key, uint64_t *size) {
    char name[BLOB_NAME_SIZE];
    struct stat status;
    if (fstatat(blobs->kept, blob_name(key, name), &status, 0) != 0)
        return false;
    *size = status.st_size;
    return true;
}

int blobs_open(const struct blobs *blobs, const struct blob_key *key, GError **error) {
    char name[BLOB_NAME_SIZE];
    blob_name(key, name);
    /* It may move from cache/ to kept/ while we look. */
    const int folders[] = {blobs->kept, blobs->cache, blobs->kept};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        int descriptor = openat(folders[i], name, O_RDONLY | O_CLOEXEC);
        if (descriptor >= 0)
            return descriptor;
        if (errno != ENOENT) {
            files_fail_on_disk(error, "cannot read the file store");
            return -1;
        }
    }
    files_fail(error, FILES_ERROR_INVALID, "file %.12s is not in this peer's store",
               name + ID_TEXT_SIZE);
    return -1;
}

GBytes *blobs_map(const struct blobs *blobs, const struct blob_key *key, GError **error) {
    CLOSING int descriptor = blobs_open(blobs, key, error);
    if (descriptor < 0)
        return NULL;
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(descriptor, false, NULL);
    if (!mapped) {
        files_fail_on_disk(error, "cannot read the file store");
        return NULL;
    }
    return g_mapped_file_get_bytes(mapped);
}

/* A blob's last use is its access time. Its other date is that of the input it was last lent as. */
static const struct timespec USED_NOW[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};

bool blobs_renew(struct blobs *blobs, const struct blob_key *key) {
    char name[BLOB_NAME_SIZE];
    blob_name(key, name);
    g_mutex_lock(&blobs->lock);
    bool found = utimensat(blobs->kept, name, USED_NOW, 0) == 0;
    g_mutex_unlock(&blobs->lock);
    return found;
}

bool blobs_keep(struct blobs *blobs, const struct blob_key *key, int folder, const char *name,
                GError **error) {
    char kept_name[BLOB_NAME_SIZE];
    blob_name(key, kept_name);
    if (blobs_renew(blobs, key))
        return true;
    struct stat status;
    CLOSING int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0 || fdatasync(file) != 0 ||
        futimens(file, USED_NOW) != 0 || renameat(folder, name, blobs->kept, kept_name) != 0) {
        int cause = errno;
        if (cause == ENOENT && blobs_renew(blobs, key)) /* Another thread moved it first. */
            return true;
        errno = cause;
        return files_fail_on_disk(error, "cannot write to the file store");
    }
    blobs->kept_bytes += status.st_size;
    if (!public_key_equal(&key->buyer, &blobs->self))
        blobs->others_bytes += status.st_size;
    return true;
}

bool blobs_sync(const struct blobs *blobs, GError **error) {
    return fsync(blobs->kept) == 0 || files_fail_on_disk(error, "cannot write to the file store");
}

bool blobs_drop(struct blobs *blobs, const char *name, int64_t before_wall_us) {
    /* While it is open, unlinking is quick: its blocks are freed outside the lock. */
    CLOSING int file = openat(blobs->kept, name, O_RDONLY | O_CLOEXEC);
    struct stat status;
    g_mutex_lock(&blobs->lock);
    bool dropped =
        file >= 0 && fstat(file, &status) == 0 &&
        status.st_atim.tv_sec * SECOND_US + status.st_atim.tv_nsec / 1000 < before_wall_us &&
        unlinkat(blobs->kept, name, 0) == 0;
    g_mutex_unlock(&blobs->lock);
    return dropped;
}
