#include "files/store/bulk_io.h"

#include "base/env.h"
#include "files/store/disk.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 4096,
    /* About as fast as SHA-256, which every byte has to pass anyway. */
    PACE_BYTES_PER_US = 1000,
};
#define LAG_US_MAX (50 * MILLISECOND_US)
/* One long wait may be a journal's commit or a busy core, so it takes several to switch. */
#define ONE_LAG_US_MAX (LAG_US_MAX / 10)
#define CACHED_US MINUTE_US

bool gauge_says_direct(const struct disk_gauge *gauge, int64_t now_us) {
    return now_us >= gauge->cached_until_us;
}

/* If both kinds of I/O are slow, they alternate, each until it has built up the same lag. So the
 * quicker one carries most of the bytes. Threads that race here only lose a sample. */
void gauge_note(struct disk_gauge *gauge, size_t bytes, int64_t took_us, int64_t now_us) {
    int64_t late_us = took_us - (int64_t)bytes / PACE_BYTES_PER_US;
    int64_t lag_us = gauge->lag_us + MIN(late_us, ONE_LAG_US_MAX);
    if (lag_us > LAG_US_MAX)
        gauge->cached_until_us = gauge_says_direct(gauge, now_us) ? now_us + CACHED_US : 0;
    gauge->lag_us = lag_us > LAG_US_MAX ? 0 : MAX(lag_us, 0);
}

void *bulk_buffer(size_t size) {
    void *buffer = NULL;
    if (posix_memalign(&buffer, BLOCK_BYTES, size) != 0)
        g_error("out of memory");
    return buffer;
}

void *bulk_scratch(void) {
    static GPrivate own = G_PRIVATE_INIT(g_free);
    if (!g_private_get(&own))
        g_private_set(&own, bulk_buffer(BULK_STEP_BYTES));
    return g_private_get(&own);
}

bool bulk_write(struct disk_gauge *gauge, int descriptor, struct bytes bytes) {
    if (!gauge)
        return disk_write(descriptor, bytes);
    int64_t began_us = g_get_monotonic_time();
    bool direct = gauge_says_direct(gauge, began_us) && bytes.size % BLOCK_BYTES == 0;
    int flags = direct ? fcntl(descriptor, F_GETFL) : -1;
    if (flags >= 0)
        fcntl(descriptor, F_SETFL, flags | O_DIRECT);
    ssize_t written = write(descriptor, bytes.data, bytes.size);
    int64_t now_us = g_get_monotonic_time();
    if (flags >= 0)
        fcntl(descriptor, F_SETFL, flags);
    size_t done = MAX(written, 0);
    if (done > 0)
        gauge_note(gauge, done, now_us - began_us, now_us);
    /* The rest is left to the cache, which takes any alignment and reports any real failure. */
    return disk_write(descriptor, (struct bytes){bytes.data + done, bytes.size - done});
}
