/* What the parts of this folder share. Nothing outside it includes this. */
#pragma once

#include "files/store/blobs.h"
#include "files/task_files.h"
#include "util/workers.h"

/* Where a job's files come from, and whose they are. */
struct file_origin {
    link_id link;
    struct id job;
    struct public_key buyer;
};

static inline struct file_origin origin_of(link_id link, const struct call *call) {
    return (struct file_origin){link, call->id, call->buyer};
}

struct files {
    struct event_base *base;
    struct files_host host;
    void *context;
    struct files_settings settings;
    struct files_runner runner;
    void *runner_context;
    struct files_counters counters;
    struct blobs blobs;
    struct disk_gauge export_gauge; /* Of wherever results are written. */
    struct workers *workers;
    struct cache *cache;
    struct package_cache *packages;
    GHashTable *channels, *desks, *lanes; /* Each by link. */
    GQueue judgings;
    GQueue copies; /* When each COLLECT_COPY in progress began, oldest first. */
    GMutex sweeping;
    unsigned ranges_asked, answers_in_turn; /* On all links. */
    uint64_t bytes_awaited;                 /* That downloads have yet to write. */
    struct quota *promised;                 /* To collections in progress. */
    int64_t lacked_room_until_us;
    void (*on_short_of_room)(void *owner);
    void *room_watcher;
    struct id secret;
    bool quiet; /* Shut down: no more callbacks. */
};
