/* A finished run's streams and declared files become its result's manifest. */
#pragma once

#include "market/result.h"

#include <glib.h>

struct blob_batch;
struct task;
struct untouched;

/* A finished run's stdout or stderr: `bytes`, or else the whole regular file at `descriptor`. */
struct run_stream {
    struct bytes bytes;
    int descriptor; /* -1 for none. */
};

struct gather_request {
    struct run_stream out, err;
    int folder;         /* The working folder, with no process left in it; -1 to take no outputs. */
    uint64_t bytes_max; /* For the streams, outputs and temporaries together. */
    /* Where the task's writes went: `folder`, or the upper layer if that is an overlay. The store
     * may link to its files and to the streams, so they must never be written again. */
    int written_folder;
    bool skips_outputs;
    bool takes_checkpoint; /* Its files are whole, and the run has not succeeded. */
    /* The manifest_checkpoint_digest of one that the keeper has. An equal one is left out, or it
     * would push out the checkpoint before. */
    struct id kept_checkpoint;
    /* In place of `takes_checkpoint`, or NULL: a durable snapshot whose checkpoint is taken over.
     */
    const struct result *earlier_checkpoint;
    /* The task is only paused, so every file is copied. The batch is left for the caller to commit
     * or expose, which need not hold the task up. */
    bool is_paused;
};

/* Streams up to this size, and outputs up to it in all, stay in the manifest and touch no disk. */
enum { GATHER_INLINE_BYTES = 4096 };

struct gathered_task {
    const struct task *task;           /* Only its lists of paths and stream names are used. */
    const struct untouched *untouched; /* Needed for a list that is outputs_are_changes. */
    bool in_workflow;
};

/* Blocks. As task_files_gather. Returns the manifest's bytes, which `result` borrows. */
GBytes *gather_result(struct blob_batch *batch, const struct gathered_task *task,
                      const struct gather_request *request, struct result *result);
