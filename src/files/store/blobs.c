#include "files/store/blobs.h"

#include "files/store/chunk_hashes.h"
#include "files/store/disk.h"
#include "files/store/hash.h"
#include "files/store/hash_lists.h"
#include "files/store/pins.h"
#include "files/store/quota.h"
#include "files/store/removal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { LOGGED_KEPT, LOGGED_RESULT };
/* The kernel writes files back within half a minute, so the sync then has little to do for them. */
static const struct blob_log_limits LOG_LIMITS = {64 << 20, MINUTE_US};

static int open_folder(int store, const char *name) {
    if (mkdirat(store, name, 0700) != 0 && errno != EEXIST)
        return -1;
    return openat(store, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* ext4 places a spread folder by its first name. With a fixed one, every store on a disk would make
 * its files where the others have just deleted theirs. */
static int open_spread_folder(int store, const char *name) {
    g_autofree char *first_name = g_strdup_printf(".%08x", g_random_int());
    if (faccessat(store, name, F_OK, 0) != 0 && mkdirat(store, first_name, 0700) == 0)
        renameat(store, first_name, store, name);
    return open_folder(store, name);
}

static void empty_folder(int folder) {
    g_autoptr(GPtrArray) names = disk_list(folder);
    for (unsigned i = 0; names && i < names->len; i++)
        remove_tree(folder, names->pdata[i]);
}

static void drop_damaged_held(const struct blobs *blobs) {
    g_autoptr(GPtrArray) names = disk_list(blobs->held);
    uint8_t *content = g_malloc(UNSYNCED_HELD_BYTES_MAX);
    for (unsigned i = 0; names && i < names->len; i++) {
        CLOSING int file = openat(blobs->held, names->pdata[i], O_RDONLY | O_CLOEXEC);
        struct stat status;
        struct blob_key key;
        if (file < 0 || fstat(file, &status) != 0 || status.st_size > UNSYNCED_HELD_BYTES_MAX ||
            !blob_key_from_name(names->pdata[i], &key))
            continue;
        ssize_t size = disk_read(file, content, status.st_size, 0);
        struct id found = hash_of((struct bytes){content, MAX(size, 0)});
        if (!id_equal(&found, &key.id))
            unlinkat(blobs->held, names->pdata[i], 0);
    }
    g_free(content);
}

static bool has_content(int folder, const char *name, struct bytes content) {
    CLOSING int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    return disk_read(file, bulk_scratch(), content.size + 1, 0) == (ssize_t)content.size &&
           memcmp(bulk_scratch(), content.data, content.size) == 0;
}

/* A blob that was deleted since comes back, until the next sweep. */
static bool restore_logged(void *owner, const struct logged_blob *blob) {
    const struct blobs *blobs = owner;
    int folder = blob->folder == LOGGED_RESULT ? blobs->results : blobs->kept;
    char name[BLOB_NAME_SIZE];
    if (has_content(folder, blob_name(&blob->key, name), blob->content))
        return true;
    unlinkat(folder, name, 0);
    CLOSING int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 && disk_write(file, blob->content);
}

bool blobs_init(struct blobs *blobs, const char *folder, const struct public_key *self,
                GError **error) {
    *blobs = (struct blobs){.kept = -1,
                            .results = -1,
                            .held = -1,
                            .cache = -1,
                            .hashes = -1,
                            .stamps = -1,
                            .logs = -1,
                            .staging = -1,
                            .self = *self};
    g_mutex_init(&blobs->recounting);
    for (size_t i = 0; i < REHASH_LOCKS; i++)
        g_mutex_init(&blobs->rehashing[i]);
    blobs->pins = pin_table_new();
    blobs->staged = staged_blobs_new();
    blobs->quota = quota_new();
    CLOSING int store = open_folder(AT_FDCWD, folder);
    if (store >= 0)
        disk_spread_subfolders(store);
    if (store < 0 || fstatat(store, "..", &blobs->home, 0) != 0 ||
        (blobs->kept = open_folder(store, "kept")) < 0 ||
        (blobs->results = open_folder(store, "results")) < 0 ||
        (blobs->held = open_folder(store, "held")) < 0 ||
        (blobs->cache = open_spread_folder(store, "cache")) < 0 ||
        (blobs->hashes = open_folder(store, "hashes")) < 0 ||
        (blobs->stamps = open_folder(store, "stamps")) < 0 ||
        (blobs->logs = open_folder(store, "log")) < 0 ||
        (blobs->staging = open_spread_folder(store, "new")) < 0 || fsync(store) != 0 ||
        !(blobs->log = blob_log_open(blobs->logs, LOG_LIMITS, restore_logged, blobs)))
        return files_fail_on_disk(error, "cannot open the file store %s", folder);
    blobs->hash_lists = hash_lists_new(blobs->hashes);
    empty_folder(blobs->staging);
    drop_damaged_held(blobs);
    return true;
}

void blobs_close(struct blobs *blobs) {
    g_clear_pointer(&blobs->log, blob_log_close);
    disk_close(&blobs->logs);
    disk_close(&blobs->kept);
    disk_close(&blobs->cache);
    disk_close(&blobs->staging);
    disk_close(&blobs->results);
    disk_close(&blobs->held);
    disk_close(&blobs->hashes);
    disk_close(&blobs->stamps);
    g_clear_pointer(&blobs->hash_lists, hash_lists_free);
    for (size_t i = 0; i < REHASH_LOCKS; i++)
        g_mutex_clear(&blobs->rehashing[i]);
    pin_table_free(blobs->pins);
    staged_blobs_free(blobs->staged);
    quota_free(blobs->quota);
    g_mutex_clear(&blobs->recounting);
}

void blobs_set_evictor(struct blobs *blobs, blob_evictor *evict, void *owner) {
    blobs->evict = evict;
    blobs->evict_owner = owner;
}

void blobs_stop(struct blobs *blobs) {
    blobs->closing = true;
}

bool blobs_may_continue(const struct blobs *blobs, const atomic_bool *stop, GError **error) {
    if (blobs->closing || (stop && *stop))
        return files_fail(error, FILES_ERROR_BROKEN, "stopped before the files were complete");
    return true;
}

struct disk_space blobs_disk(const struct blobs *blobs) {
    struct statvfs disk = {0};
    fstatvfs(blobs->kept, &disk);
    return (struct disk_space){disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}

uint64_t disk_reserve(struct disk_space disk) {
    enum { RESERVE_BYTES_MAX = 256 << 20, RESERVE_SHARE = 20 };
    return MIN(disk.total_bytes / RESERVE_SHARE, RESERVE_BYTES_MAX);
}

uint64_t disk_shortfall(struct disk_space disk, uint64_t bytes) {
    uint64_t needed = bytes + disk_reserve(disk);
    return needed - MIN(needed, disk.free_bytes);
}

bool blobs_make_room(const struct blobs *blobs, uint64_t bytes) {
    uint64_t shortfall = disk_shortfall(blobs_disk(blobs), bytes);
    return shortfall == 0 || blobs->evict(blobs->evict_owner, shortfall);
}

static int open_in(const struct blobs *blobs, int folder, const struct blob_key *key,
                   const char *name) {
    return folder == blobs->staging ? staged_blobs_open(blobs->staged, folder, key)
                                    : openat(folder, name, O_RDONLY | O_CLOEXEC);
}

static bool stat_in(const struct blobs *blobs, int folder, const struct blob_key *key,
                    const char *name, struct stat *status) {
    if (folder != blobs->staging)
        return fstatat(folder, name, status, 0) == 0;
    CLOSING int file = open_in(blobs, folder, key, name);
    return file >= 0 && fstat(file, status) == 0;
}

int blobs_find(const struct blobs *blobs, const struct blob_key *key, uint64_t *size) {
    char name[BLOB_NAME_SIZE];
    blob_name(key, name);
    /* It may move to kept/ while we look. */
    const int folders[] = {blobs->kept, blobs->results, blobs->held, blobs->staging, blobs->kept};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        struct stat status;
        if (stat_in(blobs, folders[i], key, name, &status)) {
            *size = status.st_size;
            return folders[i];
        }
    }
    return -1;
}

int blobs_open(const struct blobs *blobs, const struct blob_key *key, GError **error) {
    char name[BLOB_NAME_SIZE];
    blob_name(key, name);
    /* It may move to kept/ while we look. */
    const int folders[] = {blobs->kept,    blobs->staging, blobs->cache,
                           blobs->results, blobs->held,    blobs->kept};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        int descriptor = open_in(blobs, folders[i], key, name);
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

void blobs_remember_hashes(struct blobs *blobs, const struct blob_key *key, GBytes *hashes) {
    hash_lists_put(blobs->hash_lists, key, hashes);
}

static GBytes *fail_as_damaged(const struct blob_key *key, GError **error) {
    char name[BLOB_NAME_SIZE];
    files_fail(error, FILES_ERROR_INVALID, "file %.12s is damaged in this peer's store",
               blob_name(key, name) + ID_TEXT_SIZE);
    return NULL;
}

static GBytes *rehash(struct blobs *blobs, const struct blob_key *key, uint64_t size,
                      GError **error) {
    CLOSING int file = blobs_open(blobs, key, error);
    struct stat status;
    if (file < 0)
        return NULL;
    if (fstat(file, &status) != 0 || (uint64_t)status.st_size != size)
        return fail_as_damaged(key, error);
    g_autoptr(chunk_hasher) hasher = chunk_hasher_new(size);
    for (uint64_t done = 0; done < size; done += BULK_STEP_BYTES) {
        struct bytes piece = {bulk_scratch(), MIN(size - done, (uint64_t)BULK_STEP_BYTES)};
        if (!blobs_may_continue(blobs, NULL, error))
            return NULL;
        if (disk_read(file, bulk_scratch(), piece.size, done) != (ssize_t)piece.size) {
            files_fail_on_disk(error, "cannot read the file store");
            return NULL;
        }
        chunk_hasher_add(hasher, piece);
    }
    struct blob found;
    g_autoptr(GBytes) hashes = chunk_hasher_finish(hasher, &found);
    return id_equal(&found.id, &key->id) ? g_steal_pointer(&hashes) : fail_as_damaged(key, error);
}

static GBytes *remembered_hashes(struct blobs *blobs, const struct blob_key *key, uint64_t size) {
    g_autoptr(GBytes) hashes = hash_lists_get(blobs->hash_lists, key);
    bool fits = hashes && g_bytes_get_size(hashes) == chunk_hashes_size(size);
    return fits ? g_steal_pointer(&hashes) : NULL;
}

GBytes *blobs_hashes(struct blobs *blobs, const struct blob_key *key, uint64_t size,
                     GError **error) {
    if (chunk_hashes_size(size) == 0)
        return g_bytes_new(NULL, 0);
    GBytes *hashes = remembered_hashes(blobs, key, size);
    if (hashes)
        return hashes;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker =
        g_mutex_locker_new(&blobs->rehashing[key->id.bytes[0] % REHASH_LOCKS]);
    uint64_t stored_size = 0;
    int folder = blobs_find(blobs, key, &stored_size);
    bool durable = folder >= 0 && folder != blobs->staging && stored_size == size;
    if ((hashes = remembered_hashes(blobs, key, size)) ||
        (durable && (hashes = hash_lists_load(blobs->hash_lists, key, size))) ||
        !(hashes = rehash(blobs, key, size, error)))
        return hashes;
    hash_lists_put(blobs->hash_lists, key, hashes);
    if (durable)
        hash_lists_save(blobs->hash_lists, key, size);
    return hashes;
}

void blobs_new_name(struct blobs *blobs, char name[static STAGED_NAME_SIZE]) {
    g_snprintf(name, STAGED_NAME_SIZE, "%" PRIu64, ++blobs->serial);
}

bool blobs_was_seen(struct blobs *blobs, int file) {
    struct stat status = {0};
    fstat(file, &status);
    uint32_t fingerprint = status.st_ino * 31 + status.st_mtim.tv_sec + status.st_mtim.tv_nsec;
    return atomic_exchange(&blobs->seen[status.st_ino % SEEN_FILES], fingerprint) == fingerprint;
}

/* A blob's last use is its access time. Its modification time cannot serve, since a run that is
 * lent the file sees that as its input's date. */
static const struct timespec USED_NOW[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};

static bool renew_in(int folder, const char *name) {
    return utimensat(folder, name, USED_NOW, 0) == 0;
}

bool blobs_renew(struct blobs *blobs, const struct blob_key *key) {
    char name[BLOB_NAME_SIZE];
    blob_name(key, name);
    return renew_in(blobs->kept, name) || renew_in(blobs->results, name);
}

static void count(struct blobs *blobs, const struct blob_key *key, int folder, int64_t bytes) {
    if (folder == blobs->results || folder == blobs->held)
        blobs->results_bytes += bytes;
    else if (folder == blobs->kept && public_key_equal(&key->buyer, &blobs->self))
        blobs->own_bytes += bytes;
    else if (folder == blobs->kept)
        quota_charge(blobs->quota, &key->buyer, bytes);
}

bool blobs_needs_sync(const struct blobs *blobs, int folder, uint64_t size) {
    return size > (folder == blobs->held ? UNSYNCED_HELD_BYTES_MAX : LOGGED_BYTES_MAX);
}

static bool enter_log(struct blobs *blobs, const struct blob_key *key, int file, size_t size,
                      int to) {
    struct logged_blob blob = {
        *key, to == blobs->results ? LOGGED_RESULT : LOGGED_KEPT, {bulk_scratch(), size}};
    return disk_shortfall(blobs_disk(blobs), LOG_LIMITS.bytes) == 0 &&
           disk_read(file, bulk_scratch(), size, 0) == (ssize_t)size &&
           blob_log_enter(blobs->log, &blob);
}

/* A file gets its name only once a loss of power can no longer leave it damaged under that. A small
 * one that the log cannot take is synced in full here. */
static bool move_durably(struct blobs *blobs, const struct blob_key *key, int file, size_t size,
                         int from, const char *name, int to) {
    char kept_name[BLOB_NAME_SIZE];
    bool is_large = blobs_needs_sync(blobs, to, size), is_small = !is_large && to != blobs->held;
    bool is_logged = is_small && enter_log(blobs, key, file, size, to);
    bool syncs = is_large || (is_small && !is_logged);
    bool moved = (!syncs || fdatasync(file) == 0) && futimens(file, USED_NOW) == 0 &&
                 renameat(from, name, to, blob_name(key, kept_name)) == 0;
    if (is_logged)
        blob_log_leave(blobs->log);
    return moved && (!syncs || is_large || fsync(to) == 0);
}

bool blobs_keep(struct blobs *blobs, const struct blob_key *key, int from, const char *name, int to,
                GError **error) {
    char kept_name[BLOB_NAME_SIZE];
    blob_name(key, kept_name);
    if (renew_in(blobs->kept, kept_name) || (to != blobs->kept && renew_in(to, kept_name)))
        return true;
    struct stat status;
    CLOSING int file = openat(from, name, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0 ||
        !move_durably(blobs, key, file, status.st_size, from, name, to)) {
        int cause = errno;
        if (cause == ENOENT && renew_in(to, kept_name)) /* Another thread moved it first. */
            return true;
        errno = cause;
        return files_fail_on_disk(error, "cannot write to the file store");
    }
    count(blobs, key, from, -status.st_size);
    count(blobs, key, to, status.st_size);
    hash_lists_save(blobs->hash_lists, key, status.st_size);
    return true;
}

bool blobs_sync(int folder, GError **error) {
    return fsync(folder) == 0 || files_fail_on_disk(error, "cannot write to the file store");
}

bool blobs_drop(struct blobs *blobs, const struct blob_key *key, int folder,
                int64_t before_wall_us) {
    char name[BLOB_NAME_SIZE];
    /* While it is open, unlinking is quick: its blocks are freed outside the pin table's lock. */
    CLOSING int file = openat(folder, blob_name(key, name), O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 ||
        status.st_atim.tv_sec * SECOND_US + status.st_atim.tv_nsec / 1000 >= before_wall_us ||
        !pin_table_unlink(blobs->pins, key, folder, name))
        return false;
    count(blobs, key, folder, -status.st_size);
    hash_lists_delete(blobs->hash_lists, key);
    return true;
}

static void count_folder(struct blobs *counts, const struct blobs *blobs, int folder,
                         const GPtrArray *names) {
    for (unsigned i = 0; i < names->len && !blobs->closing; i++) {
        struct blob_key key;
        struct stat status;
        if (blob_key_from_name(names->pdata[i], &key) &&
            fstatat(folder, names->pdata[i], &status, 0) == 0)
            count(counts, &key, folder, status.st_size);
    }
}

void blobs_recount(struct blobs *blobs) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&blobs->recounting);
    g_autoptr(GPtrArray) kept = disk_list(blobs->kept);
    g_autoptr(GPtrArray) results = disk_list(blobs->results);
    g_autoptr(GPtrArray) held = disk_list(blobs->held);
    if (!kept || !results || !held)
        return;
    /* Other threads go on adding files, so only the difference from this moment is applied. */
    struct blobs difference = {.kept = blobs->kept,
                               .results = blobs->results,
                               .held = blobs->held,
                               .self = blobs->self,
                               .own_bytes = -blobs->own_bytes,
                               .results_bytes = -blobs->results_bytes,
                               .quota = quota_new()};
    quota_merge(difference.quota, blobs->quota, -1);
    count_folder(&difference, blobs, blobs->kept, kept);
    count_folder(&difference, blobs, blobs->results, results);
    count_folder(&difference, blobs, blobs->held, held);
    blobs->own_bytes += difference.own_bytes;
    blobs->results_bytes += difference.results_bytes;
    quota_merge(blobs->quota, difference.quota, 1);
    quota_free(difference.quota);
}
