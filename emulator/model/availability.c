#include "emulator/model/availability.h"

#include "emulator/model/scheduler.h"
#include "emulator/model/statistics.h"
#include "emulator/traces/availability_trace.h"

/* Intervals of length 0 would keep the clock from advancing. */
#define INTERVAL_MIN_US MILLISECOND_US

/* One host's place in its cycle of up and down intervals. */
struct churn {
    struct world *world;
    struct random random;
    int64_t period_start_us; /* Of the trace's present repetition. */
    uint32_t next_edge;
    bool in_up_interval, joined; /* The host is up while both are true, until it dies. */
};

static struct host *host_of(const struct churn *churn) {
    return &churn->world->hosts[churn - churn->world->churns];
}

static void update_host(struct churn *churn) {
    struct world *world = churn->world;
    struct host *host = host_of(churn);
    bool up = churn->in_up_interval && churn->joined && !host->dead;
    if (host->up == up)
        return;
    host->up = up;
    statistics_note_host(world, host, up ? 1 : -1);
    if (world->scenario->scheduler->host_changed)
        world->scenario->scheduler->host_changed(world->state, host);
}

static double draw_interval_s(struct churn *churn, bool up) {
    const struct host_group *group = host_of(churn)->group;
    return distribution_draw(up ? &group->up_s : &group->down_s, &churn->random);
}

static void post_after(struct churn *churn, double seconds, event_handler *fire) {
    int64_t due_us = world_now(churn->world) + MAX(microseconds_of(seconds), INTERVAL_MIN_US);
    events_post(&churn->world->events, due_us, fire, churn);
}

static void on_interval_ended(void *owner) {
    struct churn *churn = owner;
    churn->in_up_interval = !churn->in_up_interval;
    post_after(churn, draw_interval_s(churn, churn->in_up_interval), on_interval_ended);
    update_host(churn);
}

/* With a long-tailed distribution, a short simulated history would hold too few of the longest
 * intervals. So the first interval is drawn from the residual life instead. */
static void start_within_interval(struct churn *churn, struct host *host, double cycle_s) {
    const struct host_group *group = host->group;
    host->up = random_chance(&churn->random, distribution_mean(&group->up_s) / cycle_s);
    const struct distribution *interval = host->up ? &group->up_s : &group->down_s;
    post_after(churn, distribution_draw_remainder(interval, &churn->random), on_interval_ended);
}

/* Simulates several cycles before time 0, so that hosts start in the steady state and do not all
 * change at once. */
static void start_intervals(struct churn *churn, struct host *host) {
    enum { CYCLES_BEFORE = 8 };
    const struct host_group *group = host->group;
    double cycle_s = distribution_mean(&group->up_s) + distribution_mean(&group->down_s);
    double end_s = 0;
    bool has_history = !group->starts_up && isfinite(cycle_s);
    if (has_history &&
        (distribution_has_long_tail(&group->up_s) || distribution_has_long_tail(&group->down_s))) {
        start_within_interval(churn, host, cycle_s);
        return;
    }
    if (has_history)
        end_s = -cycle_s * (CYCLES_BEFORE + random_uniform(&churn->random));
    host->up = false;
    do {
        host->up = !host->up;
        end_s += fmax(draw_interval_s(churn, host->up), seconds_of(INTERVAL_MIN_US));
    } while (end_s <= 0);
    post_after(churn, end_s, on_interval_ended);
}

static const struct traced_host *record_of(const struct host *host) {
    const struct availability_trace *trace = host->group->trace;
    return &trace->hosts[(host->index - host->group->first) % trace->count];
}

static void on_edge(void *owner);

/* Skips the trace's changes up to now, and schedules the next. Returns whether the host is up. */
static bool follow_record(struct churn *churn) {
    const struct traced_host *record = record_of(host_of(churn));
    for (;;) {
        int64_t due_us =
            churn->period_start_us + microseconds_of(record->edges_s[churn->next_edge]);
        if (due_us > world_now(churn->world)) {
            events_post(&churn->world->events, due_us, on_edge, churn);
            return churn->next_edge % 2 == 1;
        }
        if (++churn->next_edge == record->edge_count) {
            churn->next_edge = 0;
            churn->period_start_us += MAX(microseconds_of(record->period_s), INTERVAL_MIN_US);
        }
    }
}

static void on_edge(void *owner) {
    struct churn *churn = owner;
    churn->in_up_interval = follow_record(churn);
    update_host(churn);
}

static void start_record(struct churn *churn, struct host *host, double offset_s) {
    const struct traced_host *record = record_of(host);
    host->up = false;
    if (record->edge_count == 0)
        return;
    churn->period_start_us = microseconds_of(fmod(record->start_s, record->period_s)) -
                             microseconds_of(record->period_s + fmod(offset_s, record->period_s));
    host->up = follow_record(churn);
}

static void on_joined(void *owner) {
    ((struct churn *)owner)->joined = true;
    update_host(owner);
}

static void on_died(void *owner) {
    host_of(owner)->dead = true;
    update_host(owner);
}

static void start_life(struct churn *churn, struct host *host, struct random draws) {
    double joins_s = distribution_draw(&host->group->joins_s, &draws);
    churn->joined = joins_s == 0;
    host->up &= churn->joined;
    if (!churn->joined)
        post_after(churn, joins_s, on_joined);
    post_after(churn, joins_s + distribution_draw(&host->group->lifetime_s, &draws), on_died);
}

static void start_group(struct world *world, const struct host_group *group) {
    uint64_t seed = hosts_group_stream(world, group).state;
    struct random intervals = random_stream(seed, "availability");
    struct random lives = random_stream(seed, "lives");
    struct random offsets = random_stream(world->seed, "trace offset");
    double offset_s = distribution_draw(&group->trace_offset_s, &offsets);
    for (uint32_t i = 0; i < group->count; i++) {
        struct host *host = &world->hosts[group->first + i];
        struct churn *churn = &world->churns[host->index];
        *churn =
            (struct churn){.world = world, .random = random_branch(intervals, i), .joined = true};
        if (group->trace)
            start_record(churn, host, offset_s);
        else if (group->churns)
            start_intervals(churn, host);
        churn->in_up_interval = host->up;
        if (group->has_lifetime)
            start_life(churn, host, random_branch(lives, i));
    }
}

void availability_start(struct world *world) {
    const struct scenario *scenario = world->scenario;
    if (scenario->has_churn)
        world->churns = g_new0(struct churn, scenario->host_count);
    for (uint32_t i = 0; i < scenario->group_count; i++)
        if (host_group_has_churn(&scenario->groups[i]))
            start_group(world, &scenario->groups[i]);
    for (uint32_t i = 0; i < scenario->host_count; i++)
        if (world->hosts[i].up)
            statistics_note_host(world, &world->hosts[i], 1);
}

void availability_free(struct world *world) {
    g_free(world->churns);
}
