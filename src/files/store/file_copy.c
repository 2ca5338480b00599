#include "files/store/file_copy.h"

#include "files/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool share_blocks(const struct file_copy *copying, uint64_t size) {
    struct file_clone_range range = {.src_fd = copying->from, .src_length = size};
    return size > 0 && copying->to >= 0 && ioctl(copying->to, FICLONERANGE, &range) == 0;
}

enum { CHUNKS_MAX = 3 };

struct copy_chunk {
    uint8_t *bytes;
    size_t size;
};

/* Hashing is slower than copying, so a long file's chunks are hashed on a thread of their own. */
struct copy_hashing {
    EVP_MD_CTX *hash;
    struct chunk_hasher *chunks;
    GThreadPool *hasher; /* NULL to hash in turn. */
    GAsyncQueue *spare;  /* Of chunks. */
};

static void hash_chunk(void *item, void *owner) {
    struct copy_chunk *chunk = item;
    struct copy_hashing *hashing = owner;
    if (hashing->hash)
        EVP_DigestUpdate(hashing->hash, chunk->bytes, chunk->size);
    if (hashing->chunks)
        chunk_hasher_add(hashing->chunks, (struct bytes){chunk->bytes, chunk->size});
    g_async_queue_push(hashing->spare, chunk);
}

static bool step(const struct file_copy *copying, struct copy_hashing *hashing, size_t size,
                 uint64_t offset) {
    if (!blobs_may_continue(copying->blobs, copying->stop, NULL)) {
        errno = ECANCELED;
        return false;
    }
    struct copy_chunk *chunk = g_async_queue_pop(hashing->spare);
    ssize_t got = disk_read(copying->from, chunk->bytes, size, offset);
    if (got != (ssize_t)size) {
        errno = got < 0 ? errno : ENODATA;
        return false;
    }
    chunk->size = size;
    if (copying->done_bytes)
        *copying->done_bytes += size;
    if (hashing->hasher)
        g_thread_pool_push(hashing->hasher, chunk, NULL);
    else
        hash_chunk(chunk, hashing);
    if (copying->to < 0)
        return true;
    if (!bulk_write(copying->gauge, copying->to, (struct bytes){chunk->bytes, size}))
        return false;
    if (copying->will_sync)
        disk_start_writeback(copying->to);
    return true;
}

static bool copy_chunks(const struct file_copy *copying, uint64_t size) {
    struct copy_hashing hashing = {
        .hash = copying->hash, .chunks = copying->hasher, .spare = g_async_queue_new()};
    if ((copying->hash || copying->hasher) && size >= BULK_BYTES_MIN)
        hashing.hasher = g_thread_pool_new(hash_chunk, &hashing, 1, false, NULL);
    struct copy_chunk chunks[CHUNKS_MAX];
    size_t count = hashing.hasher ? CHUNKS_MAX : 1;
    for (size_t i = 0; i < count; i++) {
        chunks[i].bytes = bulk_buffer(MIN(size, (uint64_t)BULK_STEP_BYTES));
        g_async_queue_push(hashing.spare, &chunks[i]);
    }
    bool going = true;
    for (uint64_t done = 0; going && done < size; done += BULK_STEP_BYTES)
        going = step(copying, &hashing, MIN(size - done, (uint64_t)BULK_STEP_BYTES), done);
    int cause = errno;
    if (hashing.hasher)
        g_thread_pool_free(hashing.hasher, false, true);
    for (size_t i = 0; i < count; i++)
        g_free(chunks[i].bytes);
    g_async_queue_unref(hashing.spare);
    errno = cause;
    return going;
}

bool file_copy_run(struct file_copy copying, uint64_t size) {
    if (share_blocks(&copying, size)) {
        if (!copying.hash && !copying.hasher)
            return true;
        copying.from = copying.to;
        copying.to = -1;
    }
    return copy_chunks(&copying, size);
}

static bool hash_existing(struct blobs *blobs, const atomic_bool *stop, int file, uint64_t size_max,
                          EVP_MD_CTX *hash, uint64_t *size, GError **error) {
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        return files_fail_on_disk(error, "cannot write to the file store");
    uint64_t found = MIN((uint64_t)status.st_size, size_max);
    struct file_copy copying = {
        .blobs = blobs,
        .stop = stop,
        .from = file,
        .to = -1,
        .hash = hash,
    };
    if (((uint64_t)status.st_size > found && ftruncate(file, (off_t)found) != 0) ||
        !file_copy_run(copying, found))
        return blobs_may_continue(blobs, stop, error) &&
               files_fail_on_disk(error, "cannot read the file store");
    *size = found;
    return true;
}

int file_copy_resume(struct blobs *blobs, const atomic_bool *stop, const char *name,
                     uint64_t size_max, EVP_MD_CTX *hash, uint64_t *size, GError **error) {
    /* A file that was once lent to a run has that input's mode, which may forbid writing. */
    fchmodat(blobs->cache, name, 0600, 0);
    int file = openat(blobs->cache, name, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (hash_existing(blobs, stop, file, size_max, hash, size, error))
        return file;
    disk_close(&file);
    return -1;
}
