/* What a seller's owner decides about the runs on this machine. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The most that one run may use. In settings, 0 asks for the default. */
struct limits {
    uint64_t memory_bytes; /* Default: 90% of the machine's. A job's --ram lowers it. */
    uint64_t disk_bytes;   /* Default: 90% of what is free. A job's --storage lowers it. */
    uint64_t output_bytes; /* Streams and output files together. Default: as disk_bytes. */
    uint32_t processes;    /* With threads. Default: 4,096. */
    int64_t time_us;       /* Default: none, which stays 0. A job's --time-limit lowers it. */
};

/* A folder or file offered read-only to the jobs that require `name`. */
struct share {
    const char *name;
    const char *path; /* Absolute. */
};

struct sandbox_settings {
    bool unconfined; /* --sandbox none. */
    bool allow_network;
    const struct share *shares;
    size_t share_count;
    const char *const *gpus; /* Absolute paths of devices. */
    size_t gpu_count;
    struct limits limits;
};
