/* What the parts of one emulated run share: the scenario, the clock, the hosts and the jobs.
 * replication.h makes a world and drives it. One thread at a time may use it. */
#pragma once

#include "emulator/model/scenario.h"

struct world {
    const struct scenario *scenario;
    uint64_t seed;      /* For random_stream(world->seed, "a purpose of the scheduler's"). */
    struct host *hosts; /* scenario->host_count of them. */
    GPtrArray *jobs;    /* struct work_job, in order of arrival. */
    void *state;        /* What the scheduler's `start` returned. */
    struct events events;
    GError *failure; /* Set by world_fail. */

    /* Each of these is private to the file named beside it. */
    struct network_streams *network; /* hosts.c */
    struct statistics *statistics;   /* statistics.c */
    struct traffic *traffic;         /* traffic.c */
    struct churn *churns;            /* availability.c */
    struct workload *workload;       /* workload.c */
};

static inline int64_t world_now(const struct world *world) {
    return world->events.now_us;
}

/* Whether the time is after the warm-up and within the duration. */
static inline bool world_measuring(const struct world *world) {
    return world_now(world) >= world->scenario->warmup_us &&
           (world_now(world) <= world->scenario->duration_us || world->scenario->until_done);
}

/* How much of a span of time is measured. */
static inline int64_t world_measured_us(const struct world *world, int64_t from_us, int64_t to_us) {
    const struct scenario *scenario = world->scenario;
    int64_t end_us = scenario->until_done ? to_us : MIN(to_us, scenario->duration_us);
    int64_t start_us = MAX(from_us, scenario->warmup_us);
    return MAX(end_us - start_us, 0);
}

/* Ends the run, and the sweep, with an error: for a broken invariant or a passed limit. */
void world_fail(struct world *world, const char *format, ...) G_GNUC_PRINTF(2, 3);
