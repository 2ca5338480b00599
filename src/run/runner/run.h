/* One run's steps: fetch, unpack its image, lay out its folder, execute, gather, clear up. */
#pragma once

#include "run/runner/allocation.h"
#include "run/runner/image_cache.h"
#include "run/runner/memory_pool.h"
#include "run/slurm/backend.h"

/* What all of a peer's runs share. */
struct run_context {
    struct event_base *base;
    struct files *files;
    struct run_area area;
    struct resource_pool resources;
    struct sandbox_pool *sandboxes;
    struct folder_pool *folders;
    struct image_cache *images;
    struct slurm_backend *backend;
    struct memory_pool memory;
    bool overlay_refused; /* So large inputs are copied. */
};

/* As runner_disk_bytes. */
uint64_t run_context_disk_bytes(const struct run_context *shared);

struct run;

/* All come from the event loop. The run is freed after `ended`, and may not be used in it. */
struct run_events {
    void (*awaits_memory)(void *owner);
    void (*started)(void *owner);
    void (*ended)(void *owner, const struct result *result);
};

/* Runs the task or, given a `judged` result that lasts until the end, the job's validator on that.
 * `events` is borrowed for as long. */
struct run *run_start(struct run_context *shared, const struct run_request *request,
                      const struct result *judged, const struct run_events *events, void *owner);
/* `ended` still comes, with what the run has printed in its manifest. */
void run_stop(struct run *run);
/* With no event. Only once the workshop's threads have stopped and its sandbox is freed. */
void run_free(struct run *run);

/* As files_runner's read_live. */
ssize_t run_read_live(const struct run *run, enum stream stream, uint64_t offset, uint8_t *buffer,
                      size_t capacity);
