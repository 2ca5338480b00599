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

static bool step(const struct pump *pump, uint8_t *buffer, size_t size, uint64_t offset) {
    if (!blobs_carry_on(pump->blobs, pump->stop, NULL)) {
        errno = ECANCELED;
        return false;
    }
    ssize_t got = bulk_read(pump->from.gauge, pump->from.descriptor, buffer, size, offset);
    if (got != (ssize_t)size) {
        errno = got < 0 ? errno : ENODATA;
        return false;
    }
    if (pump->hash)
        EVP_DigestUpdate(pump->hash, buffer, size);
    if (pump->to.descriptor < 0)
        return true;
    if (!bulk_write(pump->to.gauge, pump->to.descriptor, (struct bytes){buffer, size}))
        return false;
    if (pump->will_sync)
        disk_start_writeback(pump->to.descriptor);
    return true;
}

bool pump_run(struct pump pump, uint64_t size) {
    if (share_blocks(&pump, size)) {
        if (!pump.hash)
            return true;
        pump.from = pump.to;
        pump.to.descriptor = -1;
    }
    uint8_t *buffer = bulk_buffer(MIN(size, (uint64_t)BULK_STEP_BYTES));
    bool going = true;
    for (uint64_t done = 0; going && done < size; done += BULK_STEP_BYTES)
        going = step(&pump, buffer, MIN(size - done, (uint64_t)BULK_STEP_BYTES), done);
    int cause = errno;
    g_free(buffer);
    errno = cause;
    return going;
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
