#include "files/transfer/partial_blob.h"

#include "files/store/chunk_hashes.h"
#include "files/store/disk.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <unistd.h>

G_STATIC_ASSERT((int)CHUNK_BYTES_MAX <= (int)BULK_STEP_BYTES);

static int open_file(const struct partial_blob *partial) {
    return openat(partial->blobs->cache, partial->name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static bool matches(const struct partial_blob *partial, uint32_t chunk, struct bytes content) {
    struct bytes hashes = {0};
    hashes.data = g_bytes_get_data(partial->hashes, &hashes.size);
    return chunk_matches(&partial->blob, hashes, chunk, content);
}

static bool has_data(int file, uint64_t offset, size_t size) {
    off_t data = lseek(file, (off_t)offset, SEEK_DATA);
    return data < 0 ? errno != ENXIO : (uint64_t)data < offset + size;
}

bool partial_blob_find_chunks(struct partial_blob *partial, uint8_t *stored, bool *damaged,
                              GError **error) {
    uint64_t blob_size = partial->blob.size;
    /* A file that was once lent to a run has that input's mode, which may forbid writing. */
    fchmodat(partial->blobs->cache, partial->name, 0600, 0);
    CLOSING int file = open_file(partial);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 ||
        ((uint64_t)status.st_size > blob_size && ftruncate(file, (off_t)blob_size) != 0))
        return files_fail_on_disk(error, "cannot write to the file store");
    uint8_t *buffer = bulk_scratch();
    for (uint32_t chunk = 0; chunk < chunk_count(blob_size); chunk++) {
        uint64_t offset = chunk_offset(blob_size, chunk);
        size_t size = chunk_size(blob_size, chunk);
        if (!blobs_may_continue(partial->blobs, &partial->stopped, error))
            return false;
        if (offset + size > (uint64_t)status.st_size || (size > 0 && !has_data(file, offset, size)))
            continue;
        if (disk_read(file, buffer, size, offset) != (ssize_t)size)
            return files_fail_on_disk(error, "cannot read the file store");
        if (matches(partial, chunk, (struct bytes){buffer, size}))
            chunk_put_in(stored, chunk);
        else
            *damaged = true;
    }
    return true;
}

bool partial_blob_copy_chunks(struct partial_blob *partial, const struct blob_key *base,
                              uint8_t *stored, GError **error) {
    uint64_t blob_size = partial->blob.size;
    CLOSING int earlier = blobs_open(partial->blobs, base, NULL);
    CLOSING int file = open_file(partial);
    uint8_t *buffer = bulk_scratch();
    for (uint32_t chunk = 0; earlier >= 0 && chunk < chunk_count(blob_size); chunk++) {
        uint64_t offset = chunk_offset(blob_size, chunk);
        struct bytes content = {buffer, chunk_size(blob_size, chunk)};
        if (!blobs_may_continue(partial->blobs, &partial->stopped, error))
            return false;
        if (chunk_is_in(stored, chunk) ||
            disk_read(earlier, buffer, content.size, offset) != (ssize_t)content.size ||
            !matches(partial, chunk, content))
            continue;
        if (file < 0 || !disk_write_at(file, content, (off_t)offset))
            return files_fail_on_disk(error, "cannot write to the file store");
        chunk_put_in(stored, chunk);
    }
    return true;
}

bool partial_blob_write(struct partial_blob *partial, uint32_t chunk, struct evbuffer *content,
                        int *file, GError **error) {
    struct bytes bytes = {bulk_scratch(), evbuffer_get_length(content)};
    if (bytes.size > 0 && evbuffer_get_contiguous_space(content) == bytes.size)
        bytes.data = evbuffer_pullup(content, -1);
    else
        evbuffer_copyout(content, bulk_scratch(), BULK_STEP_BYTES);
    if (!matches(partial, chunk, bytes))
        return files_fail(error, FILES_ERROR_INVALID, "a file does not match its hash");
    if (*file < 0)
        *file = open_file(partial);
    uint64_t offset = chunk_offset(partial->blob.size, chunk), end = offset + bytes.size;
    if (*file < 0 || !disk_write_at(*file, bytes, (off_t)offset))
        return files_fail_on_disk(error, "cannot write to the file store");
    if (partial->will_sync && (end % BULK_STEP_BYTES == 0 || end == partial->blob.size))
        disk_start_writeback(*file);
    return true;
}
