#include "emulator/model/world.h"

#include "emulator/model/scheduler.h"
#include "emulator/model/tally.h"

enum { SERIES_STEPS = 200, OVERLOAD_TASKS_MIN = 100 };
#define OVERLOAD_SHARE_MIN 0.1

/* How far the run has come, and how its backlog went between the warm-up and the duration. */
struct course {
    int64_t series_steps; /* Done so far. */
    double backlogs[SERIES_STEPS + 1];
    size_t samples; /* In the end, the last so many of its series; 0 if it cannot grow for ever. */
    uint64_t arrived_before;
    double arrived;
    bool growing;
    bool overloaded; /* Beyond what chance explains, so there is no use in following the tasks. */
};

struct world *world_new(const struct scenario *scenario, uint64_t seed) {
    struct world *world = g_new0(struct world, 1);
    world->scenario = scenario;
    world->seed = seed;
    world->course = g_new0(struct course, 1);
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
    g_free(world->course);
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

static void judge_trend(struct world *world) {
    struct course *course = world->course;
    if (!world->scenario->endless)
        course->samples = 0;
    if (course->samples == 0)
        return;
    course->arrived = (double)(world->tally->tasks_arrived - course->arrived_before);
    course->growing = backlog_is_growing(course->backlogs, course->samples, course->arrived);
    double overloaded_from = fmax(OVERLOAD_TASKS_MIN, OVERLOAD_SHARE_MIN * course->arrived);
    course->overloaded = course->growing && course->backlogs[course->samples - 1] > overloaded_from;
}

static void step_through_duration(struct world *world) {
    struct course *course = world->course;
    events_run(&world->events, world->scenario->duration_us * course->series_steps / SERIES_STEPS);
    tally_sample(world);
    if (world_measuring(world))
        course->backlogs[course->samples++] = (double)world->tally->tasks_waiting;
    else
        course->arrived_before = world->tally->tasks_arrived;
    if (course->series_steps++ == SERIES_STEPS)
        judge_trend(world);
}

/* Whether a measured task is still worth waiting for. Those that nobody runs are given up sooner
 * than those that are started again and again on hosts that never stay up for long enough. */
static bool awaits_tasks(struct world *world) {
    enum { RESTARTS_AWAITED = 100 };
    const struct scenario *scenario = world->scenario;
    struct tally *tally = world->tally;
    int64_t now_us = world_now(world), timeout_us = MAX(scenario->duration_us, DEFAULT_DURATION_US);
    if (tally->measured_running > 0)
        tally->running_us = now_us;
    int64_t settled_us = MAX(tally->settled_us, scenario->duration_us);
    return tally->measured_open > 0 && now_us < scenario->duration_us + scenario->drain_us &&
           now_us - MAX(settled_us, tally->running_us) < timeout_us &&
           (now_us - settled_us - timeout_us) / RESTARTS_AWAITED < tally->longest_run_us;
}

/* Later arrivals keep up the load meanwhile. With no end known beforehand, steps grow with time. */
static void step_until_settled(struct world *world) {
    const struct scenario *scenario = world->scenario;
    enum { STEPS_PER_DOUBLING = 50 };
    bool draining = world->tally->draining = world_now(world) >= scenario->duration_us;
    int64_t step_min_us = MAX(scenario->duration_us / SERIES_STEPS, SECOND_US);
    int64_t step_us = MAX(step_min_us, world_now(world) / STEPS_PER_DOUBLING);
    int64_t until_us = MIN(world_now(world) + step_us,
                           scenario->duration_us + (draining ? scenario->drain_us : 0));
    events_run(&world->events, until_us);
    if (scenario->until_done && world_now(world) == until_us)
        tally_sample(world);
}

bool world_step(struct world *world) {
    if (world->failure || world->course->overloaded)
        return false;
    if (!world->scenario->until_done && world->course->series_steps <= SERIES_STEPS)
        step_through_duration(world);
    else if (world_now(world) < world->scenario->duration_us || awaits_tasks(world))
        step_until_settled(world);
    else
        return false;
    return true;
}

json_t *world_run(struct world *world, GError **error) {
    const struct scenario *scenario = world->scenario;
    const struct course *course = world->course;
    while (world_step(world))
        continue;
    tally_close(world);
    if (!world->failure && scenario->scheduler->finish)
        scenario->scheduler->finish(world->state);
    if (world->failure) {
        g_propagate_error(error, g_error_copy(world->failure));
        return NULL;
    }
    json_t *outcome = outcome_of(world, !course->overloaded);
    json_object_update_new(outcome,
                           json_pack("{sbsisf}", "stable", !course->growing, "backlog_samples",
                                     (int)course->samples, "arrived", course->arrived));
    return outcome;
}
