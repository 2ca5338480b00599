#include "files/store/blob_log.h"

#include "files/store/disk.h"
#include "files/store/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

/* Comes before each blob's content. The numbers have their least significant byte first. */
struct record_head {
    struct blob_key key;
    uint32_t folder, size;
};

struct blob_log {
    int folder;
    struct blob_log_limits limits;
    GRWLock in_use; /* Held for writing only to change files. */

    GMutex appending;
    int file; /* -1 until the next blob. */
    uint64_t size;
    bool is_broken; /* A write or a sync has failed, so the file takes no more. */
    int64_t due_us; /* When to delete the folder's files; 0 if there are none. */
    bool is_closing;
    GCond changed;
    GThread *deleter; /* NULL until there is something to delete. */

    GMutex syncing;
    uint64_t synced;
};

/* Deleting. */

static void delete_files(struct blob_log *log) {
    g_rw_lock_writer_lock(&log->in_use);
    g_autoptr(GPtrArray) names = disk_list(log->folder);
    g_mutex_lock(&log->appending);
    disk_close(&log->file);
    log->size = log->synced = 0;
    log->is_broken = false;
    log->due_us = 0;
    g_mutex_unlock(&log->appending);
    g_rw_lock_writer_unlock(&log->in_use);
    if (!names || syncfs(log->folder) != 0)
        return;
    for (unsigned i = 0; i < names->len; i++)
        unlinkat(log->folder, names->pdata[i], 0);
}

static bool wait_until_due(struct blob_log *log) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&log->appending);
    while (!log->is_closing && (log->due_us == 0 || g_get_monotonic_time() < log->due_us)) {
        if (log->due_us == 0)
            g_cond_wait(&log->changed, &log->appending);
        else
            g_cond_wait_until(&log->changed, &log->appending, log->due_us);
    }
    return !log->is_closing;
}

static void *delete_when_due(void *log) {
    while (wait_until_due(log))
        delete_files(log);
    return NULL;
}

/* With `appending` held. */
static void delete_within(struct blob_log *log, int64_t delay_us) {
    int64_t due_us = g_get_monotonic_time() + delay_us;
    if (log->due_us != 0 && log->due_us <= due_us)
        return;
    log->due_us = due_us;
    if (!log->deleter)
        log->deleter = g_thread_new("blob log", delete_when_due, log);
    g_cond_signal(&log->changed);
}

/* Adding. */

static bool start_file(struct blob_log *log) {
    g_autofree char *name = g_uuid_string_random();
    log->file = openat(log->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    delete_within(log, log->limits.age_us);
    return log->file >= 0 && fsync(log->folder) == 0;
}

/* Returns where the record ends, or 0. A full log takes no more, since callers that overlap could
 * otherwise keep `in_use` from the deleter for ever. */
static uint64_t append(struct blob_log *log, const struct logged_blob *blob) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&log->appending);
    if (log->size >= log->limits.bytes)
        return 0;
    struct record_head head = {blob->key, GUINT32_TO_LE(blob->folder),
                               GUINT32_TO_LE(blob->content.size)};
    struct iovec parts[] = {{&head, sizeof head}, {(void *)blob->content.data, blob->content.size}};
    ssize_t size = (ssize_t)(sizeof head + blob->content.size);
    log->is_broken = log->is_broken || (log->file < 0 && !start_file(log)) ||
                     writev(log->file, parts, G_N_ELEMENTS(parts)) != size;
    if (log->is_broken)
        return 0;
    log->size += size;
    if (log->size >= log->limits.bytes)
        delete_within(log, 0);
    return log->size;
}

/* The kernel reports a failed sync only once, so a later one would wrongly succeed. */
static bool sync_up_to(struct blob_log *log, uint64_t end) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&log->syncing);
    if (log->synced >= end)
        return true;
    g_mutex_lock(&log->appending);
    uint64_t size = log->is_broken ? 0 : log->size;
    g_mutex_unlock(&log->appending);
    if (size > 0 && fdatasync(log->file) == 0) {
        log->synced = size;
        return true;
    }
    g_mutex_lock(&log->appending);
    log->is_broken = true;
    g_mutex_unlock(&log->appending);
    return false;
}

bool blob_log_enter(struct blob_log *log, const struct logged_blob *blob) {
    g_rw_lock_reader_lock(&log->in_use);
    uint64_t end = append(log, blob);
    if (end > 0 && sync_up_to(log, end))
        return true;
    blob_log_leave(log);
    return false;
}

void blob_log_leave(struct blob_log *log) {
    g_rw_lock_reader_unlock(&log->in_use);
}

/* Opening. */

/* Whatever follows the last sync may be missing or garbled. */
static bool restore_from(int file, blob_restorer *restore, void *owner) {
    uint8_t content[LOGGED_BYTES_MAX];
    struct record_head head;
    ssize_t got;
    for (uint64_t at = 0; (got = disk_read(file, &head, sizeof head, at)) == sizeof head;) {
        size_t size = GUINT32_FROM_LE(head.size);
        if (size > LOGGED_BYTES_MAX)
            break;
        if ((got = disk_read(file, content, size, at + sizeof head)) != (ssize_t)size)
            break;
        struct logged_blob blob = {head.key, GUINT32_FROM_LE(head.folder), {content, size}};
        struct id id = hash_of(blob.content);
        if (id_equal(&id, &head.key.id) && !restore(owner, &blob))
            return false;
        at += sizeof head + size;
    }
    return got >= 0;
}

struct blob_log *blob_log_open(int folder, struct blob_log_limits limits, blob_restorer *restore,
                               void *owner) {
    g_autoptr(GPtrArray) names = disk_list(folder);
    if (!names)
        return NULL;
    for (unsigned i = 0; i < names->len; i++) {
        CLOSING int file = openat(folder, names->pdata[i], O_RDONLY | O_CLOEXEC);
        /* A peer that was killed may not have synced its end, and what is restored relies on it. */
        if (file < 0 || fdatasync(file) != 0 || !restore_from(file, restore, owner))
            return NULL;
    }
    struct blob_log *log = g_new(struct blob_log, 1);
    *log = (struct blob_log){.folder = folder, .limits = limits, .file = -1};
    g_rw_lock_init(&log->in_use);
    g_mutex_init(&log->appending);
    g_mutex_init(&log->syncing);
    g_cond_init(&log->changed);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&log->appending);
    if (names->len > 0)
        delete_within(log, limits.age_us);
    return log;
}

void blob_log_close(struct blob_log *log) {
    if (!log)
        return;
    g_mutex_lock(&log->appending);
    log->is_closing = true;
    g_cond_signal(&log->changed);
    g_mutex_unlock(&log->appending);
    if (log->deleter)
        g_thread_join(log->deleter);
    disk_close(&log->file);
    g_rw_lock_clear(&log->in_use);
    g_mutex_clear(&log->appending);
    g_mutex_clear(&log->syncing);
    g_cond_clear(&log->changed);
    g_free(log);
}
