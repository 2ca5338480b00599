#include "files/store/batch.h"

#include "files/store/disk.h"
#include "files/store/file_copy.h"

#include <errno.h>
#include <fcntl.h>

#include <unistd.h>

struct batch_file {
    char name[STAGED_NAME_SIZE];
    struct id id;
};

static struct batch_file *last_written(struct blob_batch *batch) {
    return &g_array_index(batch->written, struct batch_file, batch->written->len - 1);
}

static struct batch_file *add_written(struct blob_batch *batch) {
    struct batch_file written = {0};
    blobs_new_name(batch->blobs, written.name);
    if (!batch->written)
        batch->written = g_array_new(false, false, sizeof written);
    g_array_append_val(batch->written, written);
    return last_written(batch);
}

static int create_file(struct blob_batch *batch, uint64_t size, GError **error) {
    if (size > BLOB_BYTES_MAX || !blobs_make_room(batch->blobs, size)) {
        g_autofree char *text = g_format_size_full(size, G_FORMAT_SIZE_IEC_UNITS);
        files_fail(error, FILES_ERROR_NO_ROOM,
                   "no room for %s on the disk that holds souk's home; free some space", text);
        return -1;
    }
    const char *name = add_written(batch)->name;
    int file = openat(batch->blobs->staging, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        files_fail_on_disk(error, "cannot write to the file store");
    return file;
}

static void finish_hash(struct blob_batch *batch, struct chunk_hasher *hasher, struct blob *blob) {
    g_autoptr(GBytes) hashes = chunk_hasher_finish(hasher, blob);
    blobs_remember_hashes(batch->blobs, &(struct blob_key){batch->buyer, blob->id}, hashes);
}

bool batch_add_bytes(struct blob_batch *batch, struct bytes bytes, struct blob *blob,
                     GError **error) {
    CLOSING int file = create_file(batch, bytes.size, error);
    if (file < 0)
        return false;
    if (!disk_write(file, bytes))
        return files_fail_on_disk(error, "cannot write to the file store");
    disk_start_writeback(file);
    g_autoptr(chunk_hasher) hasher = chunk_hasher_new(bytes.size);
    chunk_hasher_add(hasher, bytes);
    finish_hash(batch, hasher, blob);
    last_written(batch)->id = blob->id;
    return true;
}

static bool fail_to_copy(const struct blob_batch *batch, const char *path, GError **error) {
    if (!blobs_may_continue(batch->blobs, batch->stop, error))
        return false;
    if (errno == ENODATA)
        return files_fail(error, FILES_ERROR_INVALID, "'%s' shrank while being read", path);
    return files_fail_on_disk(error, "cannot copy '%s' to the file store", path);
}

/* `copy` is -1 to hash only. */
static bool take_file(struct blob_batch *batch, int file, uint64_t size, int copy,
                      struct blob *blob) {
    g_autoptr(chunk_hasher) hasher = chunk_hasher_new(size);
    struct file_copy copying = {
        .blobs = batch->blobs,
        .stop = batch->stop,
        .from = {file, NULL},
        .to = {copy, gauge_for(&batch->blobs->gauge, size)},
        .hasher = hasher,
        .will_sync = true,
        .done_bytes = batch->done_bytes,
    };
    if (!file_copy_run(copying, size))
        return false;
    finish_hash(batch, hasher, blob);
    return true;
}

static bool pin_if_stored(struct blob_batch *batch, const struct blob *blob) {
    struct blob_key key = {batch->buyer, blob->id};
    pins_add(batch->pins, &key);
    return blobs_renew(batch->blobs, &key);
}

bool batch_add_file(struct blob_batch *batch, int file, uint64_t size, const char *path,
                    struct blob *blob, GError **error) {
    if (blobs_was_seen(batch->blobs, file) && take_file(batch, file, size, -1, blob) &&
        pin_if_stored(batch, blob)) {
        add_written(batch)->id = blob->id;
        return true;
    }
    CLOSING int copy = create_file(batch, size, error);
    if (copy < 0)
        return false;
    if (!take_file(batch, file, size, copy, blob))
        return fail_to_copy(batch, path, error);
    last_written(batch)->id = blob->id;
    return true;
}

bool batch_link_file(struct blob_batch *batch, int file, uint64_t size, struct blob *blob) {
    struct stat status;
    /* Another link could be one to a file that outlives this one. */
    if (disk_shortfall(blobs_disk(batch->blobs), size) == 0 || fstat(file, &status) != 0 ||
        status.st_nlink != 1 || (uint64_t)status.st_size != size)
        return false;
    struct batch_file *written = add_written(batch);
    if (disk_link(file, batch->blobs->staging, written->name) &&
        take_file(batch, file, size, -1, blob)) {
        written->id = blob->id;
        return true;
    }
    unlinkat(batch->blobs->staging, written->name, 0);
    g_array_set_size(batch->written, batch->written->len - 1);
    return false;
}

bool batch_commit(struct blob_batch *batch, GError **error) {
    if (!batch->written)
        return true;
    struct blobs *blobs = batch->blobs;
    int folder = public_key_equal(&batch->buyer, &blobs->self) ? blobs->kept : blobs->results;
    for (unsigned i = 0; i < batch->written->len; i++) {
        const struct batch_file *written = &g_array_index(batch->written, struct batch_file, i);
        struct blob_key key = {batch->buyer, written->id};
        pins_add(batch->pins, &key);
        if (!blobs_keep(blobs, &key, blobs->staging, written->name, folder, error))
            return false;
    }
    return blobs_sync(folder, error);
}

void batch_clear(struct blob_batch *batch) {
    for (unsigned i = 0; batch->written && i < batch->written->len; i++)
        unlinkat(batch->blobs->staging, g_array_index(batch->written, struct batch_file, i).name,
                 0);
    g_clear_pointer(&batch->written, g_array_unref);
}
