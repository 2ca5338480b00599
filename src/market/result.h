/* How a run ended and what it left. */
#pragma once

#include "market/requirements.h"

enum { MANIFEST_BYTES_MAX = 16 * 1024 };

/* These numbers are stored: add to the end. */
enum outcome {
    OUTCOME_EXITED,    /* `code` is the exit status. */
    OUTCOME_SIGNALLED, /* `code` is the signal. */
    OUTCOME_TIME_LIMIT,
    OUTCOME_MEMORY_LIMIT,
    OUTCOME_DISK_LIMIT,
    OUTCOME_OUTPUT_LIMIT,
    OUTCOME_MISSING_OUTPUT,
    OUTCOME_NOT_FOUND,    /* This seller lacks the command; another may have it. */
    OUTCOME_BAD_INPUT,    /* A URL or image could not be had, or the package is malformed. */
    OUTCOME_SELLER_FAULT, /* No sandbox, a full disk, a broken transfer: not the task's failure. */
    OUTCOME_PROCESS_LIMIT,
    OUTCOME_STOPPED, /* By stop_run. It has a manifest if it had started. */
    /* It never started: no partner gave a temporary that it reads, and the keeper lacks that too.
     * This is nobody's failure. */
    OUTCOME_INPUT_LOST,
    OUTCOME_COUNT,
};

struct result {
    enum outcome outcome;
    uint32_t code;
    char detail[REASON_SIZE]; /* Which limit, output or fault. */
    int64_t run_us, cpu_us;
    uint64_t peak_memory_bytes;
    uint64_t file_bytes;   /* In the files that the manifest names by hash. */
    struct bytes manifest; /* The driver's account of the outputs, holding small ones itself. */

    /* Of a success in a workflow, and otherwise 0. The keeper's driver checks both. */
    uint64_t held_bytes; /* In the blobs of temporaries, which stay with the seller. */
    uint64_t made;       /* A short digest of all the files that other tasks could read. */

    /* The manifest holds a checkpoint, which `file_bytes` includes. A run sends its checkpoints as
     * results that are OUTCOME_STOPPED, and its last may come with any result but a success. */
    bool has_checkpoint;
};

static inline bool result_succeeded(const struct result *result) {
    return result->outcome == OUTCOME_EXITED && result->code == 0;
}

void result_wire(struct wire *wire, struct result *result);
/* The last three fields. Layouts have them at their own end, where they were added. */
void result_tail_wire(struct wire *wire, struct result *result);
