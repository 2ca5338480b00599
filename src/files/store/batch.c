#include "files/store/batch.h"

#include "files/store/disk.h"
#include "files/store/file_copy.h"
#include "files/store/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* So many cores hash faster than any disk writes. */
enum { THREADS_MAX = 8 };
/* Writing less takes no longer than handing it to another thread. */
enum { HANDED_OVER_BYTES_MIN = 64 << 10 };
/* Enough for a result's two streams, its pack of outputs and their tree. */
enum { UNWRITTEN_BLOBS_MAX = 4 };

struct batch_file {
    struct staged_blob staged;
    uint64_t size;
    /* Only while it is being written. */
    GBytes *bytes; /* NULL for a copy of `source`. */
    int source;
    char *path;
    struct blob *blob;
    GError *error;
};

struct batch_work {
    GPtrArray *files;
    GThreadPool *pool;
    GAsyncQueue *finished;
    unsigned threads, running;
    uint64_t running_bytes;
    GMutex pinning;
    GError *error;
    bool exposed;
};

static int folder_of(const struct blob_batch *batch) {
    const struct blobs *blobs = batch->blobs;
    int lasting = public_key_equal(&batch->buyer, &blobs->self) ? blobs->kept : blobs->results;
    return batch->temporary ? blobs->held : lasting;
}

static bool will_sync(const struct blob_batch *batch, const struct batch_file *file) {
    return blobs_needs_sync(batch->blobs, folder_of(batch), file->size);
}

/* Writing one blob, on any thread. */

static int create_file(struct blob_batch *batch, struct batch_file *file) {
    if (file->size > BLOB_BYTES_MAX || !blobs_make_room(batch->blobs, file->size)) {
        g_autofree char *text = g_format_size_full(file->size, G_FORMAT_SIZE_IEC_UNITS);
        files_fail(&file->error, FILES_ERROR_NO_ROOM,
                   "no room for %s on the disk that holds souk's home; free some space", text);
        return -1;
    }
    int created = openat(batch->blobs->staging, file->staged.name,
                         O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (created < 0)
        files_fail_on_disk(&file->error, "cannot write to the file store");
    return created;
}

static void finish_hash(struct blob_batch *batch, struct batch_file *file,
                        struct chunk_hasher *hasher) {
    g_autoptr(GBytes) hashes = chunk_hasher_finish(hasher, file->blob);
    file->staged.key = (struct blob_key){batch->buyer, file->blob->id};
    blobs_remember_hashes(batch->blobs, &file->staged.key, hashes);
}

static bool pin_if_stored(struct blob_batch *batch, const struct batch_file *file) {
    g_mutex_lock(&batch->work->pinning);
    pins_add(batch->pins, &file->staged.key);
    g_mutex_unlock(&batch->work->pinning);
    return blobs_renew(batch->blobs, &file->staged.key);
}

static void write_bytes(struct blob_batch *batch, struct batch_file *file) {
    g_autoptr(chunk_hasher) hasher = chunk_hasher_new(file->size);
    chunk_hasher_add(hasher, bytes_of(file->bytes));
    finish_hash(batch, file, hasher);
    if (batch->only_hashes || pin_if_stored(batch, file))
        return;
    CLOSING int copy = create_file(batch, file);
    if (copy >= 0 && !disk_write(copy, bytes_of(file->bytes)))
        files_fail_on_disk(&file->error, "cannot write to the file store");
    else if (copy >= 0 && will_sync(batch, file))
        disk_start_writeback(copy);
}

/* `copy` is -1 to hash only. */
static bool read_source(struct blob_batch *batch, struct batch_file *file, int copy) {
    g_autoptr(chunk_hasher) hasher = chunk_hasher_new(file->size);
    struct file_copy copying = {
        .blobs = batch->blobs,
        .stop = batch->stop,
        .from = file->source,
        .to = copy,
        .hasher = hasher,
        .will_sync = will_sync(batch, file),
        .done_bytes = batch->done_bytes,
    };
    if (!file_copy_run(copying, file->size))
        return false;
    finish_hash(batch, file, hasher);
    return true;
}

static void copy_source(struct blob_batch *batch, struct batch_file *file) {
    if (!batch->only_hashes && blobs_was_seen(batch->blobs, file->source) &&
        read_source(batch, file, -1)) {
        if (pin_if_stored(batch, file))
            return;
        if (batch->done_bytes)
            *batch->done_bytes -= file->size; /* It is read again. */
    }
    CLOSING int copy = batch->only_hashes ? -1 : create_file(batch, file);
    if (file->error || read_source(batch, file, copy) ||
        !blobs_may_continue(batch->blobs, batch->stop, &file->error))
        return;
    if (errno == ENODATA)
        files_fail(&file->error, FILES_ERROR_INVALID, "'%s' shrank while being read", file->path);
    else
        files_fail_on_disk(&file->error, "cannot copy '%s' to the file store", file->path);
}

static void write_blob(void *item, void *owner) {
    struct batch_file *file = item;
    struct blob_batch *batch = owner;
    (file->bytes ? write_bytes : copy_source)(batch, file);
    g_clear_pointer(&file->bytes, g_bytes_unref);
    g_clear_pointer(&file->path, g_free);
    disk_close(&file->source);
    g_async_queue_push(batch->work->finished, file);
}

/* The rest runs on the thread that owns the batch. */

static struct batch_work *work_of(struct blob_batch *batch) {
    if (batch->work)
        return batch->work;
    struct batch_work *work = batch->work = g_new(struct batch_work, 1);
    *work = (struct batch_work){.files = g_ptr_array_new_with_free_func(g_free),
                                .finished = g_async_queue_new(),
                                .threads = MIN(g_get_num_processors(), (unsigned)THREADS_MAX)};
    work->pool = g_thread_pool_new(write_blob, batch, (int)work->threads, false, NULL);
    g_mutex_init(&work->pinning);
    return work;
}

static void wait_until_running(struct batch_work *work, unsigned running_max) {
    for (; work->running > running_max; work->running--) {
        struct batch_file *file = g_async_queue_pop(work->finished);
        work->running_bytes -= file->size;
        if (!work->error)
            work->error = g_steal_pointer(&file->error);
        g_clear_error(&file->error);
    }
}

/* Blobs that may not all fit are written one by one, so that each sees the room that is left. */
static struct batch_work *wait_for_turn(struct blob_batch *batch, uint64_t size) {
    struct batch_work *work = work_of(batch);
    bool fits = disk_shortfall(blobs_disk(batch->blobs), work->running_bytes + size) == 0;
    wait_until_running(work, fits ? work->threads : 0);
    return work;
}

static struct batch_file *add_file(struct blob_batch *batch, uint64_t size, struct blob *blob) {
    struct batch_file *file = g_new(struct batch_file, 1);
    *file = (struct batch_file){.size = size, .source = -1, .blob = blob};
    blobs_new_name(batch->blobs, file->staged.name);
    g_ptr_array_add(batch->work->files, file);
    return file;
}

static void start(struct blob_batch *batch, struct batch_file *file) {
    struct batch_work *work = batch->work;
    work->running++;
    work->running_bytes += file->size;
    if (file->size < HANDED_OVER_BYTES_MIN)
        write_blob(file, batch);
    else
        g_thread_pool_push(work->pool, file, NULL);
}

static void free_unwritten(void *item) {
    g_autofree struct unwritten_blob *blob = item;
    g_bytes_unref(blob->bytes);
}

GPtrArray *batch_new_unwritten(void) {
    return g_ptr_array_new_with_free_func(free_unwritten);
}

static bool stays_unwritten(const struct blob_batch *batch, uint64_t size) {
    return batch->unwritten && batch->unwritten->len < UNWRITTEN_BLOBS_MAX &&
           chunk_count(size) == 1;
}

static bool add_unwritten(struct blob_batch *batch, struct bytes bytes, struct blob *blob) {
    *blob = (struct blob){hash_of(bytes), bytes.size};
    struct unwritten_blob copy = {{batch->buyer, blob->id}, g_bytes_new(bytes.data, bytes.size)};
    g_ptr_array_add(batch->unwritten, g_memdup2(&copy, sizeof copy));
    return true;
}

bool batch_start_bytes(struct blob_batch *batch, GBytes *bytes, struct blob *blob) {
    if (stays_unwritten(batch, g_bytes_get_size(bytes)))
        return add_unwritten(batch, bytes_of(bytes), blob);
    struct batch_work *work = wait_for_turn(batch, g_bytes_get_size(bytes));
    if (work->error)
        return false;
    struct batch_file *file = add_file(batch, g_bytes_get_size(bytes), blob);
    file->bytes = g_bytes_ref(bytes);
    start(batch, file);
    return true;
}

bool batch_start_file(struct blob_batch *batch, int source, uint64_t size, const char *path,
                      struct blob *blob) {
    if (stays_unwritten(batch, size) && disk_read(source, bulk_scratch(), size, 0) == (ssize_t)size)
        return add_unwritten(batch, (struct bytes){bulk_scratch(), size}, blob);
    struct batch_work *work = wait_for_turn(batch, size);
    if (work->error)
        return false;
    struct batch_file *file = add_file(batch, size, blob);
    if ((file->source = fcntl(source, F_DUPFD_CLOEXEC, 0)) < 0)
        return files_fail_on_disk(&work->error, "cannot read '%s'", path);
    file->path = g_strdup(path);
    start(batch, file);
    return true;
}

bool batch_wait(struct blob_batch *batch, GError **error) {
    if (!batch->work)
        return true;
    wait_until_running(batch->work, 0);
    if (batch->work->error)
        g_propagate_error(error, g_error_copy(batch->work->error));
    return !batch->work->error;
}

bool batch_add_bytes(struct blob_batch *batch, struct bytes bytes, struct blob *blob,
                     GError **error) {
    g_autoptr(GBytes) borrowed = g_bytes_new_static(bytes.data, bytes.size);
    batch_start_bytes(batch, borrowed, blob);
    return batch_wait(batch, error);
}

bool batch_add_file(struct blob_batch *batch, int file, uint64_t size, const char *path,
                    struct blob *blob, GError **error) {
    batch_start_file(batch, file, size, path, blob);
    return batch_wait(batch, error);
}

bool batch_link_file(struct blob_batch *batch, int source, uint64_t size, struct blob *blob) {
    struct batch_work *work = wait_for_turn(batch, size);
    struct stat status;
    /* Another link could be one to a file that outlives this one. */
    if (disk_shortfall(blobs_disk(batch->blobs), size) == 0 || fstat(source, &status) != 0 ||
        status.st_nlink != 1 || (uint64_t)status.st_size != size)
        return false;
    struct batch_file *file = add_file(batch, size, blob);
    file->source = source;
    if (disk_link(source, batch->blobs->staging, file->staged.name) && read_source(batch, file, -1))
        return true;
    unlinkat(batch->blobs->staging, file->staged.name, 0);
    g_ptr_array_set_size(work->files, (int)work->files->len - 1);
    return false;
}

bool batch_keep_stored(struct blob_batch *batch, const struct blob *blob) {
    work_of(batch);
    return pin_if_stored(batch, &(struct batch_file){.staged.key = {batch->buyer, blob->id}});
}

static const struct staged_blob *staged_at(const struct batch_work *work, unsigned index) {
    return &((const struct batch_file *)work->files->pdata[index])->staged;
}

void batch_expose(struct blob_batch *batch) {
    struct batch_work *work = work_of(batch);
    work->exposed = true;
    for (unsigned i = 0; i < work->files->len; i++)
        staged_blobs_add(batch->blobs->staged, staged_at(work, i));
}

bool batch_commit(struct blob_batch *batch, GError **error) {
    const struct batch_work *work = batch->work;
    if (!work)
        return true;
    g_assert(work->running == 0 && !work->error);
    struct blobs *blobs = batch->blobs;
    int folder = folder_of(batch);
    bool syncs = false;
    for (unsigned i = 0; i < work->files->len; i++) {
        const struct staged_blob *staged = staged_at(work, i);
        pins_add(batch->pins, &staged->key);
        syncs |= will_sync(batch, work->files->pdata[i]);
        if (!blobs_keep(blobs, &staged->key, blobs->staging, staged->name, folder, error))
            return false;
    }
    return !syncs || blobs_sync(folder, error);
}

void batch_clear(struct blob_batch *batch) {
    struct batch_work *work = batch->work;
    if (!work)
        return;
    wait_until_running(work, 0);
    g_thread_pool_free(work->pool, false, true);
    for (unsigned i = 0; i < work->files->len; i++) {
        if (work->exposed)
            staged_blobs_remove(batch->blobs->staged, staged_at(work, i));
        unlinkat(batch->blobs->staging, staged_at(work, i)->name, 0);
    }
    g_ptr_array_unref(work->files);
    g_async_queue_unref(work->finished);
    g_mutex_clear(&work->pinning);
    g_clear_error(&work->error);
    g_clear_pointer(&batch->work, g_free);
}
