#include "files/pump.h"

#include "files/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool share_blocks(const struct pump *pump, uint64_t size) {
    struct file_clone_range range = {.src_fd = pump->from.descriptor, .src_length = size};
    return size > 0 && pump->to.descriptor >= 0 &&
           ioctl(pump->to.descriptor, FICLONERANGE, &range) == 0;
}

enum { CHUNKS_MAX = 3 };

struct chunk {
    uint8_t *bytes;
    size_t size;
};

/* Hashing is slower than copying, so a long file's chunks are hashed on a thread of their own. */
struct relay {
    EVP_MD_CTX *hash;
    GThreadPool *hasher; /* NULL to hash in turn. */
    GAsyncQueue *spare;  /* Of chunks. */
};

static void hash_chunk(void *item, void *owner) {
    struct chunk *chunk = item;
    struct relay *relay = owner;
    if (relay->hash)
        EVP_DigestUpdate(relay->hash, chunk->bytes, chunk->size);
    g_async_queue_push(relay->spare, chunk);
}

static bool step(const struct pump *pump, struct relay *relay, size_t size, uint64_t offset) {
    if (!blobs_carry_on(pump->blobs, pump->stop, NULL)) {
        errno = ECANCELED;
        return false;
    }
    struct chunk *chunk = g_async_queue_pop(relay->spare);
    ssize_t got = bulk_read(pump->from.gauge, pump->from.descriptor, chunk->bytes, size, offset);
    if (got != (ssize_t)size) {
        errno = got < 0 ? errno : ENODATA;
        return false;
    }
    chunk->size = size;
    if (relay->hasher)
        g_thread_pool_push(relay->hasher, chunk, NULL);
    else
        hash_chunk(chunk, relay);
    if (pump->to.descriptor < 0)
        return true;
    if (!bulk_write(pump->to.gauge, pump->to.descriptor, (struct bytes){chunk->bytes, size}))
        return false;
    if (pump->will_sync)
        disk_start_writeback(pump->to.descriptor);
    return true;
}

static bool pump_chunks(const struct pump *pump, uint64_t size) {
    struct relay relay = {.hash = pump->hash, .spare = g_async_queue_new()};
    if (pump->hash && size >= BULK_BYTES_MIN)
        relay.hasher = g_thread_pool_new(hash_chunk, &relay, 1, false, NULL);
    struct chunk chunks[CHUNKS_MAX];
    size_t count = relay.hasher ? CHUNKS_MAX : 1;
    for (size_t i = 0; i < count; i++) {
        chunks[i].bytes = bulk_buffer(MIN(size, (uint64_t)BULK_STEP_BYTES));
        g_async_queue_push(relay.spare, &chunks[i]);
    }
    bool going = true;
    for (uint64_t done = 0; going && done < size; done += BULK_STEP_BYTES)
        going = step(pump, &relay, MIN(size - done, (uint64_t)BULK_STEP_BYTES), done);
    int cause = errno;
    if (relay.hasher)
        g_thread_pool_free(relay.hasher, false, true);
    for (size_t i = 0; i < count; i++)
        g_free(chunks[i].bytes);
    g_async_queue_unref(relay.spare);
    errno = cause;
    return going;
}

bool pump_run(struct pump pump, uint64_t size) {
    if (share_blocks(&pump, size)) {
        if (!pump.hash)
            return true;
        pump.from = pump.to;
        pump.to.descriptor = -1;
    }
    return pump_chunks(&pump, size);
}

static bool take_up(struct blobs *blobs, const atomic_bool *stop, int file, uint64_t size_max,
                    EVP_MD_CTX *hash, uint64_t *size, GError **error) {
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        return files_fail_on_disk(error, "cannot write to the file store");
    uint64_t found = MIN((uint64_t)status.st_size, size_max);
    struct pump pump = {
        .blobs = blobs,
        .stop = stop,
        .from = {file, gauge_for(&blobs->gauge, found)},
        .to = {-1, NULL},
        .hash = hash,
    };
    if (((uint64_t)status.st_size > found && ftruncate(file, (off_t)found) != 0) ||
        !pump_run(pump, found))
        return blobs_carry_on(blobs, stop, error) &&
               files_fail_on_disk(error, "cannot read the file store");
    *size = found;
    return true;
}

int pump_resume(struct blobs *blobs, const atomic_bool *stop, const char *name, uint64_t size_max,
                EVP_MD_CTX *hash, uint64_t *size, GError **error) {
    /* A file that was once lent to a run has that input's mode, which may forbid writing. */
    fchmodat(blobs->cache, name, 0600, 0);
    int file = openat(blobs->cache, name, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (take_up(blobs, stop, file, size_max, hash, size, error))
        return file;
    disk_close(&file);
    return -1;
}
