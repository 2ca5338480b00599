/* The most that one run may use. */
#pragma once

#include <stdint.h>

/* In settings, 0 asks for the default. A job's --ram, --storage and --time-limit replace a default,
 * but never raise what the owner has set. */
struct limits {
    uint64_t memory_bytes; /* Default: 90% of the machine's. */
    uint64_t disk_bytes;   /* Default: half of what is free. */
    uint64_t output_bytes; /* Streams and output files together. Default: as disk_bytes. */
    uint32_t processes;    /* With threads. Default: 4,096. */
    int64_t time_us;       /* Default: none, which stays 0. */
};

/* The least that a file or folder counts for against a disk limit. */
enum { ENTRY_DISK_BYTES = 4096 };

/* The lower of two limits, of which 0 is none. */
static inline uint64_t limit_tighter(uint64_t one, uint64_t other) {
    return one == 0 || (other != 0 && other < one) ? other : one;
}
