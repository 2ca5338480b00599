/* Writes of large files that this peer will not read again, such as results in the user's folder.
 * On a fast disk the page cache only adds a copy and pushes out what the machine's owner had there,
 * so they bypass it with O_DIRECT. On a slow disk they go through it. A gauge chooses by timing
 * them.
 *
 * Everything here blocks, may be called from any thread, and leaves a failure's cause in errno. */
#pragma once

#include "base/id.h"

#include <glib.h>
#include <stdatomic.h>
#include <sys/types.h>

enum { BULK_BYTES_MIN = 4 << 20, BULK_STEP_BYTES = 1 << 20 };

/* Chooses between direct and cached I/O for one disk, and switches when the one in use has fallen
 * too far behind the speed of hashing. Zeroed, it chooses direct I/O. */
struct disk_gauge {
    _Atomic int64_t lag_us, cached_until_us;
};

/* What to pass below for a file of this size: NULL, which means the page cache, for a small one. */
static inline struct disk_gauge *gauge_for(struct disk_gauge *gauge, uint64_t file_size) {
    return file_size >= BULK_BYTES_MIN ? gauge : NULL;
}
/* Records one write. */
void gauge_note(struct disk_gauge *gauge, size_t bytes, int64_t took_us, int64_t now_us);
bool gauge_says_direct(const struct disk_gauge *gauge, int64_t now_us);

/* Aligned as a disk needs. The caller frees it with g_free. */
void *bulk_buffer(size_t size);
/* The calling thread's own such buffer, of BULK_STEP_BYTES. A fresh one would cost a page fault for
 * every page. */
void *bulk_scratch(void);
/* As disk_write. No other thread may be using the descriptor. */
bool bulk_write(struct disk_gauge *gauge, int descriptor, struct bytes bytes);
