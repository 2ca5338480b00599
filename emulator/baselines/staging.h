/* Moves a task's files between a server and the host that runs it, over links that all transfers
 * share. A job's shared input goes to each host once. There is no latency. */
#pragma once

#include "emulator/model/bandwidth.h"
#include "emulator/model/traffic.h"

enum direction { TO_HOST, FROM_HOST };

struct staging;

struct staging *staging_new(struct world *world);
void staging_free(struct staging *staging);

/* Embedded in its owner, which zeroes it and must not move in memory. It serves one transfer after
 * another. */
struct staged_files {
    struct staging *staging;
    struct staging_request {
        const struct work_task *task;
        uint32_t server, host;
        enum direction direction;
        double bytes;      /* The task's own. */
        bool needs_shared; /* The host must also have the job's shared input. */
        struct event *done;
    } request;
    struct flow flow;
    struct shared_input *awaited;
    GList in_awaited;
};

/* Schedules `request.done` once the files have arrived, which may be now. */
void staging_start(struct staging *staging, struct staged_files *files,
                   struct staging_request request);
/* Does nothing if they are not on their way. */
void staging_abandon(struct staged_files *files);

/* For a scheduler that times its transfers itself: counts one in the figures. */
void staging_count(struct world *world, const struct work_task *task, uint32_t host,
                   enum direction direction, double bytes);
