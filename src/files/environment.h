/* What the daemon gives to src/files: callbacks into its other parts, settings and threads. */
#pragma once

#include "job/recipe.h"
#include "market/views.h"
#include "util/workers.h"

#include <sys/types.h>

struct evbuffer;
struct judging;
struct swarm;

enum {
    FILES_FRAME_BYTES_MAX = 1025 * 1024,
    /* File data is sent only while a link has no more than this queued. */
    FILES_QUEUE_BYTES = 64 * 1024,
    PACKAGE_HEAD_BYTES_MAX = 33 * 1024,
};

/* None of these calls back into this module before it returns. */
struct files_host {
    /* Queues one frame on the link's file channel, draining `frame` (evbuffer_add_buffer copies
     * nothing). False if the link is closed. */
    bool (*send)(void *context, link_id link, struct evbuffer *frame);
    /* Bytes of both channels that wait to be written. */
    size_t (*queued)(void *context, link_id link);
    /* Asked for every chunk, so many thousand times a second. `blob` is NULL for other requests. */
    struct files_grant (*grant)(void *context, link_id link, const struct id *job,
                                const struct id *blob);
    /* As peer_link_awaits_commit. */
    bool (*awaits_commit)(void *context, link_id link);
    /* The core's swarm, ready for an event. Its driver must be files_swarm_driver. */
    struct swarm *(*swarm)(void *context);
    /* The link towards a running seat: to its seller if the job is kept here, otherwise to the
     * job's keeper. LINK_SELF or LINK_NONE if there is no other peer to ask. */
    link_id (*seat_link)(void *context, const struct id *job, uint32_t run);

    /* As peer_link_has_run. */
    bool (*has_run)(void *context, link_id link, const struct id *job, uint32_t task, uint32_t run);
    /* Whether the job is kept here, and has not ended. */
    bool (*keeps_open)(void *context, const struct id *job);
    /* Whether it is kept here, and has tasks that have not ended. */
    bool (*awaits_results)(void *context, const struct id *job);
    /* The manifest of a workflow task's `shown_run`, as last saved. NULL unless that succeeded. */
    GBytes *(*shown_manifest)(void *context, const struct id *job, uint32_t task);
    /* The manifest of peer_resumed_checkpoint, or NULL. */
    GBytes *(*resumed_manifest)(void *context, const struct id *job, uint32_t task, uint32_t run);

    /* The market driver's `read_addition`. */
    const struct addition *(*read_addition)(void *context, const struct id *job,
                                            struct addition_key from);
    /* As store_added_file_size. */
    uint64_t (*added_file_size)(void *context, const struct id *job, const struct id *blob);

    /* A package's head is a row, durable no later than any row saved after it, and readable at
     * once. The host deletes those that no job's call names, a day after they were put. Putting one
     * that exists is no error. `get_head` returns NULL for an unknown id. */
    void (*put_head)(void *context, const struct id *package, struct bytes head);
    GBytes *(*get_head)(void *context, const struct id *package);
};

struct files_settings {
    uint64_t cache_bytes;  /* For inputs that no run is using. */
    uint64_t keep_bytes;   /* For the files of other buyers' jobs that are kept here. */
    uint64_t result_bytes; /* The largest result taken, unless its job asks for more storage. */
    uint64_t upload_bytes_per_s; /* To other sellers, in all. */
    /* NULL, or NULL-terminated host names, addresses and CIDR ranges that an input URL may lead to
     * although they are not public. */
    const char *const *url_allowed;
};

/* What the runner of tasks provides. */
struct files_runner {
    /* Copies what a running seat has written from `offset` on. Returns how many bytes, or -1 if
     * that seat is not running here. */
    ssize_t (*read_live)(void *context, const struct id *job, uint32_t run, enum stream stream,
                         uint64_t offset, uint8_t *buffer, size_t capacity);
    /* Runs the job's validator on a successful result whose files are in the store (see
     * files/export.h; task_files_fetch from LINK_SELF gives the inputs). The arguments last until
     * the runner calls judging_finish, from a later turn of the loop. */
    void (*judge)(void *context, struct judging *judging, const struct call *call, uint32_t task,
                  const struct result *result);
};

/* What is told of packages whose files can be served before they are durable. */
struct package_listener {
    /* For a COLLECT_PACKAGE. As peer_on_package_accepted. */
    void (*on_accepted)(void *owner, ticket ticket);
    /* For a capture that was still `syncing`. `error` is NULL if its files are now durable. */
    void (*on_synced)(void *owner, const struct id *package, const GError *error);
    void *owner;
};

struct files_counters {
    uint64_t bytes_sent, bytes_received; /* Of files, between peers. */
    /* The part of those that went to other sellers of a job, or came from them and was stored. */
    uint64_t bytes_given, bytes_taken;
    uint64_t bytes_wasted;     /* Received, but wrong, here already, or no longer wanted. */
    uint64_t bytes_downloaded; /* From URLs. */
    uint64_t requests_refused, files_corrupt;
    uint64_t cache_bytes, kept_bytes, kept_for_others_bytes;
};

/* Only files.c changes it, except that each module adds to `counters`. */
struct files_environment {
    struct event_base *base;
    struct workers *workers;
    struct files_host host;
    void *host_context;
    struct files_runner runner; /* Zeroed if there is none. */
    void *runner_context;
    struct files_settings settings;
    struct files_counters counters;
    bool closing; /* Work is being made to give up, and nothing more is sent. */
    bool closed;  /* No more callbacks may leave src/files. */
};
