/* One run's steps: fetch, unpack its image, lay out its folder, execute, gather, clear up. */
#pragma once

#include "run/runner/allotment.h"
#include "run/runner/broker.h"
#include "run/runner/images.h"
#include "run/runner/memory_pool.h"

/* What all of a peer's runs share. */
struct workshop {
    struct event_base *base;
    struct files *files;
    struct site site;
    struct stock stock;
    struct sandbox *sandbox;
    struct folders *folders;
    struct images *images;
    struct broker *broker;
    struct memory_pool memory;
    bool overlay_refused; /* So large inputs are copied. */
};

/* As runner_disk_bytes. */
uint64_t workshop_disk_bytes(const struct workshop *workshop);

struct run;

/* Both come from the event loop. The run is freed after `ended`, and may not be used in it. */
struct run_events {
    void (*started)(void *owner);
    void (*ended)(void *owner, const struct result *result);
};

/* Runs the task or, given a `judged` result that lasts until the end, the job's validator on that.
 * `events` is borrowed for as long. */
struct run *run_start(struct workshop *workshop, const struct run_request *request,
                      const struct result *judged, const struct run_events *events, void *owner);
/* `ended` still comes, with what the run has printed in its manifest. */
void run_stop(struct run *run);
/* With no event. Only once the workshop's threads have stopped and its sandbox is freed. */
void run_free(struct run *run);

/* As files_runner's read_live. */
ssize_t run_read_live(const struct run *run, enum stream stream, uint64_t offset, uint8_t *buffer,
                      size_t capacity);
