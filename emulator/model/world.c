#include "emulator/model/world.h"

#include "emulator/model/scheduler.h"
#include "emulator/model/tally.h"

enum { SERIES_STEPS = 200, HOPELESS_TASKS_MIN = 100 };
#define HOPELESS_SHARE_MIN 0.1

/* How the backlog went between the warm-up and the duration. */
struct trend {
    size_t samples; /* The last so many of its series; 0 if it cannot grow for ever. */
    double arrived;
    bool growing;
    bool hopeless; /* Beyond what chance explains, so there is no use in following the tasks. */
};

struct world *world_new(const struct scenario *scenario, uint64_t seed) {
    struct world *world = g_new0(struct world, 1);
    world->scenario = scenario;
    world->seed = seed;
    tally_start(world);
    hosts_start(world);
    workload_start(world);
    world->state = scenario->scheduler->start(world, scenario->settings);
    return world;
}

void world_free(struct world *world) {
    world->scenario->scheduler->free(world->state);
    events_clear(&world->events);
    workload_free(world);
    hosts_free(world);
    tally_free(world);
    g_clear_error(&world->failure);
    g_free(world);
}

void world_fail(struct world *world, const char *format, ...) {
    events_stop(&world->events);
    if (world->failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    world->failure = g_error_new_valist(EMULATOR_ERROR, EMULATOR_ERROR_INPUT, format, arguments);
    va_end(arguments);
    g_prefix_error(&world->failure, "at %.6f s with seed %" G_GUINT64_FORMAT ": ",
                   seconds_of(world_now(world)), world->seed);
}

static struct trend run_for_duration(struct world *world) {
    const struct scenario *scenario = world->scenario;
    double backlogs[SERIES_STEPS + 1];
    size_t count = 0;
    uint64_t arrived_before = 0;
    for (int64_t step = 0; step <= SERIES_STEPS && !world->failure; step++) {
        events_run(&world->events, scenario->duration_us * step / SERIES_STEPS);
        tally_sample(world);
        if (world_measuring(world))
            backlogs[count++] = (double)world->tally->tasks_waiting;
        else
            arrived_before = world->tally->tasks_arrived;
    }
    if (!scenario->endless || count == 0)
        return (struct trend){0};
    double arrived = (double)(world->tally->tasks_arrived - arrived_before);
    bool growing = backlog_is_growing(backlogs, count, arrived);
    double hopeless_from = fmax(HOPELESS_TASKS_MIN, HOPELESS_SHARE_MIN * arrived);
    return (struct trend){count, arrived, growing, growing && backlogs[count - 1] > hopeless_from};
}

/* Whether a measured task is still worth waiting for. Those that nobody runs are given up sooner
 * than those that are started again and again on hosts that never stay up for long enough. */
static bool awaits_tasks(struct world *world) {
    enum { RESTARTS_AWAITED = 100 };
    const struct scenario *scenario = world->scenario;
    struct tally *tally = world->tally;
    int64_t now_us = world_now(world),
            patience_us = MAX(scenario->duration_us, DEFAULT_DURATION_US);
    if (tally->measured_running > 0)
        tally->running_us = now_us;
    int64_t settled_us = MAX(tally->settled_us, scenario->duration_us);
    return tally->measured_open > 0 && !world->failure &&
           now_us < scenario->duration_us + scenario->drain_us &&
           now_us - MAX(settled_us, tally->running_us) < patience_us &&
           (now_us - settled_us - patience_us) / RESTARTS_AWAITED < tally->longest_run_us;
}

/* Later arrivals keep up the load meanwhile. With no end known beforehand, steps grow with time. */
static void run_until_settled(struct world *world) {
    const struct scenario *scenario = world->scenario;
    enum { STEPS_PER_DOUBLING = 50 };
    int64_t step_min_us = MAX(scenario->duration_us / SERIES_STEPS, SECOND_US);
    while (world_now(world) < scenario->duration_us ? !world->failure : awaits_tasks(world)) {
        bool draining = world->tally->draining = world_now(world) >= scenario->duration_us;
        int64_t step_us = MAX(step_min_us, world_now(world) / STEPS_PER_DOUBLING);
        int64_t until_us = MIN(world_now(world) + step_us,
                               scenario->duration_us + (draining ? scenario->drain_us : 0));
        events_run(&world->events, until_us);
        if (scenario->until_done && world_now(world) == until_us)
            tally_sample(world);
    }
}

json_t *world_run(struct world *world, GError **error) {
    const struct scenario *scenario = world->scenario;
    struct trend trend = scenario->until_done ? (struct trend){0} : run_for_duration(world);
    if (!trend.hopeless)
        run_until_settled(world);
    tally_close(world);
    if (!world->failure && scenario->scheduler->finish)
        scenario->scheduler->finish(world->state);
    if (world->failure) {
        g_propagate_error(error, g_error_copy(world->failure));
        return NULL;
    }
    json_t *outcome = outcome_of(world, !trend.hopeless);
    json_object_update_new(outcome,
                           json_pack("{sbsisf}", "stable", !trend.growing, "backlog_samples",
                                     (int)trend.samples, "arrived", trend.arrived));
    return outcome;
}
