/* One run of one scenario with one seed. One thread at a time may use it. */
#pragma once

#include "emulator/model/statistics.h"

struct world {
    const struct scenario *scenario;
    uint64_t seed;      /* For random_stream(world->seed, "a purpose of the scheduler's"). */
    struct host *hosts; /* scenario->host_count of them. */
    GPtrArray *jobs;    /* struct work_job, in order of arrival. */
    void *state;        /* What the scheduler's `start` returned. */
    struct events events;

    /* The model's own. */
    struct random latencies, losses;
    struct churn *churns;
    struct arrivals *arrivals;
    struct workflows *workflows;
    struct tally *tally;
    struct course *course;
    GError *failure;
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

/* Draws the hosts and starts the scheduler, at time 0. A test may then drive `events` itself. */
struct world *world_new(const struct scenario *scenario, uint64_t seed);
void world_free(struct world *world);

/* Does a small part of world_run, and changes nothing in its outcome. False once none is left. */
bool world_step(struct world *world);

/* Runs on to the duration, and then until the measured tasks have settled. Returns NULL after
 * world_fail, or else an object in which null stands for "no value":
 *   "stable": whether the backlog held steady, judged from its series' last "backlog_samples"
 *       points and the tasks that "arrived" meanwhile. Where it only just grew, times are still
 *       given, so that several runs can be judged together,
 *   "times": {"queue_s": {"mean", "ci95", "p50", "p95", "p99"}, ...},
 *   "figures": {name: number}, which every scheduler has,
 *   "metrics": {name: number}, from statistics_metric and by class and group,
 *   "series": {name: {"x": [], "y": []}}. */
json_t *world_run(struct world *world, GError **error);

/* Ends the run, and the sweep, with an error: for a broken invariant or a passed limit. */
void world_fail(struct world *world, const char *format, ...) G_GNUC_PRINTF(2, 3);
