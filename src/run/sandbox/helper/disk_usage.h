/* Adds up the disk that a run's working folder and /tmp take, a little at a time, so that a large
 * tree does not keep the supervisor from its other duties. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>

enum { DISK_USAGE_DEPTH_MAX = 256 };

struct disk_usage {
    uint64_t bytes;         /* So far. Every entry counts for a block at least. */
    uint64_t largest_bytes; /* The greatest length of a file, holes included. */
    bool too_deep;
    unsigned depth; /* 0 when the scan is complete. */
    DIR *listings[DISK_USAGE_DEPTH_MAX];
};

/* Drops a scan in progress, and its sums. A zeroed or cleared scan is complete. */
void disk_usage_clear(struct disk_usage *disk);
/* Clears it and begins anew. */
void disk_usage_begin(struct disk_usage *disk, int run_folder);
/* Looks at up to `entries` more. True once complete. */
bool disk_usage_continue(struct disk_usage *disk, uint64_t entries);
