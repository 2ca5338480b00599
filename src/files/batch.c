#include "files/batch.h"

#include "files/disk.h"
#include "files/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { WRITEBACK_BYTES = 8 << 20 };

struct written {
    char name[24];
    struct id id;
};

static struct written *last_written(struct batch *batch) {
    return &g_array_index(batch->written, struct written, batch->written->len - 1);
}

static int create_file(struct batch *batch, uint64_t size, GError **error) {
    if (size > MIN(blobs_room(batch->blobs), BLOB_BYTES_MAX)) {
        g_autofree char *text = g_format_size_full(size, G_FORMAT_SIZE_IEC_UNITS);
        files_fail(error, FILES_ERROR_NO_ROOM,
                   "no room for %s on the disk that holds souk's home; free some space", text);
        return -1;
    }
    struct written written = {0};
    g_snprintf(written.name, sizeof written.name, "%" PRIu64, ++batch->blobs->serial);
    int file =
        openat(batch->blobs->fresh, written.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) {
        files_fail_on_disk(error, "cannot write to the file store");
        return -1;
    }
    if (!batch->written)
        batch->written = g_array_new(false, false, sizeof written);
    g_array_append_val(batch->written, written);
    return file;
}

/* The disk works while we go on, which leaves the commit little to wait for. */
static void start_writeback(int file) {
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool batch_add_bytes(struct batch *batch, struct bytes bytes, struct blob *blob, GError **error) {
    CLOSING int file = create_file(batch, bytes.size, error);
    if (file < 0)
        return false;
    if (!disk_write(file, bytes))
        return files_fail_on_disk(error, "cannot write to the file store");
    start_writeback(file);
    *blob = (struct blob){hash_of(bytes), bytes.size};
    last_written(batch)->id = blob->id;
    return true;
}

static bool copy_and_hash(struct batch *batch, int from, uint64_t size, const char *path, int to,
                          EVP_MD_CTX *hash, GError **error) {
    g_autofree uint8_t *buffer = g_malloc(BLOB_BUFFER_BYTES);
    for (uint64_t done = 0; done < size;) {
        if (!blobs_carry_on(batch->blobs, batch->stop, error))
            return false;
        size_t step = MIN(size - done, BLOB_BUFFER_BYTES);
        ssize_t got = disk_read(from, buffer, step, done);
        if (got != (ssize_t)step)
            return files_fail(error, FILES_ERROR_INVALID, "cannot read '%s': %s", path,
                              got < 0 ? g_strerror(errno) : "it shrank while being read");
        EVP_DigestUpdate(hash, buffer, step);
        if (!disk_write(to, (struct bytes){buffer, step}))
            return files_fail_on_disk(error, "cannot copy '%s' to the file store", path);
        done += step;
        if (done % WRITEBACK_BYTES == 0 || done == size)
            start_writeback(to);
    }
    return true;
}

bool batch_add_file(struct batch *batch, int file, uint64_t size, const char *path,
                    struct blob *blob, GError **error) {
    CLOSING int copy = create_file(batch, size, error);
    if (copy < 0)
        return false;
    EVP_MD_CTX *hash = hash_new();
    bool copied = copy_and_hash(batch, file, size, path, copy, hash, error);
    *blob = (struct blob){hash_finish(hash), size};
    EVP_MD_CTX_free(hash);
    last_written(batch)->id = blob->id;
    return copied;
}

bool batch_commit(struct batch *batch, GError **error) {
    if (!batch->written)
        return true;
    for (unsigned i = 0; i < batch->written->len; i++) {
        const struct written *written = &g_array_index(batch->written, struct written, i);
        struct blob_key key = {batch->buyer, written->id};
        if (!blobs_keep(batch->blobs, &key, batch->blobs->fresh, written->name, error))
            return false;
    }
    return blobs_sync(batch->blobs, error);
}

void batch_clear(struct batch *batch) {
    for (unsigned i = 0; batch->written && i < batch->written->len; i++)
        unlinkat(batch->blobs->fresh, g_array_index(batch->written, struct written, i).name, 0);
    g_clear_pointer(&batch->written, g_array_unref);
}
