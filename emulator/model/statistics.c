#include "emulator/model/tally.h"

#include "base/prefetch.h"
#include "emulator/model/world.h"

struct gauge {
    char *name;
    gauge_reader *read;
    void *owner;
};

static void clear_gauge(void *gauge) {
    g_free(((struct gauge *)gauge)->name);
}

void tally_start(struct world *world) {
    struct tally *tally = world->tally = g_new0(struct tally, 1);
    tally->incomes = g_new0(double, world->scenario->seller_count);
    tally->runs_by_seller = g_new0(uint32_t, world->scenario->seller_count);
    tally->loads = g_new0(uint32_t, world->scenario->host_count);
    tally->gauges = g_array_new(false, false, sizeof(struct gauge));
    g_array_set_clear_func(tally->gauges, clear_gauge);
    tally->metrics = json_object();
    tally->series = json_object();
}

void tally_free(struct world *world) {
    struct tally *tally = world->tally;
    g_free(tally->incomes);
    g_free(tally->runs_by_seller);
    g_free(tally->loads);
    g_array_unref(tally->gauges);
    json_decref(tally->metrics);
    json_decref(tally->series);
    g_free(tally);
}

static void integral_step(struct integral *integral, int64_t now_us, double change) {
    integral->total += integral->level * seconds_of(now_us - integral->since_us);
    integral->since_us = now_us;
    integral->level += change;
}

/* A clock that runs only from the warm-up to the duration. */
static int64_t window_now(const struct world *world) {
    const struct scenario *scenario = world->scenario;
    int64_t end_us = scenario->until_done ? NEVER_US : scenario->duration_us;
    return CLAMP(world_now(world), scenario->warmup_us, end_us) - scenario->warmup_us;
}

void tally_close(struct world *world) {
    integral_step(&world->tally->up_cores, window_now(world), 0);
    integral_step(&world->tally->busy_cores, window_now(world), 0);
    integral_step(&world->tally->up_sellers, window_now(world), 0);
    integral_step(&world->tally->watts, window_now(world), 0);
    integral_step(&world->tally->measured_cores, world_now(world), 0);
    integral_step(&world->tally->measured_price, world_now(world), 0);
}

void tally_host(struct world *world, const struct host *host, int change) {
    integral_step(&world->tally->up_cores, window_now(world), change * (double)host->cores);
    if (host->group->buys)
        return;
    integral_step(&world->tally->up_sellers, window_now(world), change);
    world->tally->failures += change < 0 && world_measuring(world);
}

/* A host that runs nothing could be off, so only its first run brings the idle power. */
static void tally_power(struct world *world, const struct work_run *run, int change) {
    const struct host *host = run->host;
    const struct host_group *group = host->group;
    uint32_t *runs = &world->tally->runs_by_seller[host->index];
    *runs += change;
    double load = run->cores * run->speed / (host->cores * host->speed);
    double idle_watts = *runs == (change > 0 ? 1 : 0) ? group->idle_watts : 0;
    integral_step(&world->tally->watts, window_now(world),
                  change * (idle_watts + load * (group->busy_watts - group->idle_watts)));
}

void tally_arrival(struct world *world, const struct work_job *job) {
    struct tally *tally = world->tally;
    tally->tasks_arrived += job->task_count;
    tally->tasks_open += job->task_count;
    tally->tasks_waiting += job->task_count;
    if (job->measured)
        tally->measured_open += job->task_count;
    if (tally->tasks_arrived > WORK_TASKS_MAX)
        world_fail(world, "more than %d tasks arrived in one run; shorten the duration",
                   WORK_TASKS_MAX);
}

static double core_s_of(const struct work_run *run) {
    return run->cores * seconds_of(run->ended_us - run->started_us - run->paused_us);
}

void tally_run(struct world *world, const struct work_run *run, int change) {
    struct tally *tally = world->tally;
    const struct work_task *task = run->task;
    double cores = change * (double)run->cores;
    bool first_or_last = task->outcome == WORK_OPEN && task->runs_live == (change > 0 ? 1 : 0);
    if (first_or_last)
        tally->tasks_waiting -= change;
    if (run->host)
        integral_step(&tally->busy_cores, window_now(world), cores);
    if (run->host && run->host->group->busy_watts > 0)
        tally_power(world, run, change);
    if (!task->job->measured)
        return;
    if (first_or_last)
        tally->measured_running += change;
    tally->longest_run_us = MAX(tally->longest_run_us, run->length_us);
    if (run->ended_us != NEVER_US) /* A run that resumes takes back what its end had added. */
        tally->ended_core_s -= change * core_s_of(run);
    integral_step(&tally->measured_cores, world_now(world), cores);
    if (run->host)
        integral_step(&tally->measured_price, world_now(world), cores * run->host->price_per_hour);
}

void tally_acceptance(struct world *world, const struct work_run *run, double credits) {
    const struct work_job *job = run->task->job;
    if (!job->measured)
        return;
    world->tally->useful_core_s += core_s_of(run);
    if (run->host && run->host->index < world->scenario->seller_count)
        world->tally->incomes[run->host->index] += credits;
}

void tally_settlement(struct world *world, const struct work_task *task) {
    struct tally *tally = world->tally;
    tally->tasks_open--;
    tally->tasks_waiting -= task->runs_live == 0;
    tally->successes += task->outcome == WORK_SUCCEEDED && world_measuring(world);
    if (task->outcome == WORK_SUCCEEDED && world_measuring(world)) {
        const struct work_job *first = world->jobs->pdata[0];
        fit_add(&tally->fit, seconds_of(world_now(world) - first->arrived_us));
    }
    if (task->job->arrived_us <= world->scenario->duration_us)
        tally->settled_us = world_now(world);
    if (task->job->measured) {
        tally->measured_open--;
        tally->measured_running -= task->runs_live > 0;
        if (tally->measured_open == 0 && tally->draining)
            events_stop(&world->events);
    }
}

void statistics_message(struct world *world, uint32_t from, uint32_t to) {
    struct tally *tally = world->tally;
    tally->messages++;
    if (world_measuring(world)) {
        tally->loads[from]++;
        tally->loads[to]++;
    }
}

void statistics_prefetch(const struct world *world, const struct host *seller) {
    prefetch(&world->tally->loads[seller->index], 1);
    prefetch(&world->tally->incomes[seller->index], 1);
}

void statistics_lookups(struct world *world, uint64_t count, uint64_t hops) {
    world->tally->lookups += count;
    world->tally->hops += hops;
}

const struct fit *statistics_fit(const struct world *world) {
    return &world->tally->fit;
}

void statistics_metric(struct world *world, const char *name, double value) {
    json_object_set_new(world->tally->metrics, name, json_figure(value));
}

void statistics_part_metric(struct world *world, const char *part, const char *figure,
                            double value) {
    g_autofree char *name = g_strconcat(part, *part ? "." : "", figure, NULL);
    statistics_metric(world, name, value);
}

void statistics_gauge(struct world *world, const char *name, gauge_reader *read, void *owner) {
    struct gauge gauge = {g_strdup(name), read, owner};
    g_array_append_val(world->tally->gauges, gauge);
}

static void add_point(struct world *world, const char *name, double value) {
    json_t *series = json_object_get(world->tally->series, name);
    if (!series) {
        series = json_pack("{s[]s[]}", "x", "y");
        json_object_set_new(world->tally->series, name, series);
    }
    json_array_append_new(json_object_get(series, "x"), json_figure(seconds_of(world_now(world))));
    json_array_append_new(json_object_get(series, "y"), json_figure(value));
}

static void sample_failures(struct world *world) {
    struct tally *tally = world->tally;
    integral_step(&tally->up_sellers, window_now(world), 0);
    double hours = (tally->up_sellers.total - tally->sampled_seller_s) / 3600;
    add_point(world, "failures_per_host_hour",
              ((double)tally->failures - tally->sampled_failures) / hours);
    tally->sampled_failures = (double)tally->failures;
    tally->sampled_seller_s = tally->up_sellers.total;
}

void tally_sample(struct world *world) {
    struct tally *tally = world->tally;
    add_point(world, "backlog", (double)tally->tasks_waiting);
    add_point(world, "busy_cores", tally->busy_cores.level);
    add_point(world, "up_cores", tally->up_cores.level);
    if (world->scenario->until_done)
        add_point(world, "throughput", (double)tally->successes / seconds_of(world_now(world)));
    if (world->churns)
        sample_failures(world);
    for (guint i = 0; i < tally->gauges->len; i++) {
        const struct gauge *gauge = &g_array_index(tally->gauges, struct gauge, i);
        add_point(world, gauge->name, gauge->read(gauge->owner));
    }
}
