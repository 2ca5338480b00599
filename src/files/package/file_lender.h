/* A way to spare the copy of a large input. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum { LEND_BYTES_MIN = 4 << 20 };

/* Is offered each file of at least that size, once the folders above `path` exist. It returns true
 * if it has made the store's own `file` appear there with that mode and date, in a way that cannot
 * change its content. */
typedef bool file_lender(void *owner, const char *path, int file, uint32_t mode,
                         struct timespec date);
