/* A batch cluster whose workers are spread over several clouds (Moreno-Vozmediano, Montero and
 * Llorente, "Multi-Cloud Deployment of Computing Clusters for Loosely-Coupled MTC Applications").
 * The first buyer is its front end and file server. */
#include "emulator/model/scheduler.h"

#include "emulator/baselines/cluster/fleet.h"
#include "emulator/baselines/task_queue.h"
#include "emulator/model/statistics.h"

struct cluster {
    struct world *world;
    const struct cluster_settings *settings;
    struct task_queue *queue;
    struct fleet *fleet;
    const struct work_job **cached; /* By seller: the job whose input it last ran with. */
    struct random runtimes;
};

static bool has_input(void *owner, const struct work_job *job, const struct host *host) {
    const struct cluster *cluster = owner;
    return cluster->settings->cache && cluster->cached[host->index] == job;
}

static int64_t on_run_started(void *owner, const struct work_run *run) {
    struct cluster *cluster = owner;
    cluster->cached[run->host->index] = run->task->job;
    const struct site_settings *site = &cluster->settings->sites[run->host->group->index];
    return site->has_runtime
               ? microseconds_of(distribution_draw(&site->runtime_s, &cluster->runtimes))
               : run->length_us;
}

static void on_fleet_changed(void *owner, const struct host *host, bool working) {
    struct cluster *cluster = owner;
    cluster->cached[host->index] = NULL;
    task_queue_set_open(cluster->queue, host, working);
}

static double read_rent(void *owner) {
    return fleet_rent(owner);
}

static double read_workers(void *owner) {
    return fleet_working(owner);
}

static void *start(struct world *world, const void *own) {
    const struct cluster_settings *settings = own;
    uint32_t sellers = world->scenario->seller_count;
    struct cluster *cluster = g_new(struct cluster, 1);
    struct task_queue_rules rules = {.resubmit = settings->resubmit,
                                     .file_server = &world->hosts[sellers],
                                     .forgets_shared = !settings->cache,
                                     .owner = cluster,
                                     .has_input = has_input,
                                     .started = on_run_started};
    *cluster = (struct cluster){
        .world = world,
        .settings = settings,
        .queue = task_queue_new(world, rules),
        .cached = g_new0(const struct work_job *, sellers),
        .runtimes = random_stream(world->seed, "cluster run times"),
    };
    cluster->fleet = fleet_new(world, settings, on_fleet_changed, cluster);
    statistics_gauge(world, "rent_so_far", read_rent, cluster->fleet);
    statistics_gauge(world, "workers", read_workers, cluster->fleet);
    return cluster;
}

static void on_job_arrived(void *state, struct work_job *job) {
    task_queue_add(((struct cluster *)state)->queue, job);
}

static void on_host_changed(void *state, struct host *host) {
    if (!host->group->buys)
        fleet_host_changed(((struct cluster *)state)->fleet, host);
}

static void finish(void *state) {
    struct cluster *cluster = state;
    struct world *world = cluster->world;
    const struct fit *fit = statistics_fit(world);
    double rent = fleet_rent(cluster->fleet), r_infinity = NAN, n_half;
    fit_solve(fit, &r_infinity, &n_half);
    statistics_metric(world, "rent", rent);
    statistics_metric(world, "cost_per_task", rent / fit->count);
    statistics_metric(world, "performance_per_cost", r_infinity / (rent / fit->count));
    for (uint32_t i = 0; i < world->scenario->group_count; i++) {
        const struct host_group *group = &world->scenario->groups[i];
        double owned_per_hour = cluster->settings->sites[i].owned_per_hour;
        if (!group->buys && !isnan(owned_per_hour))
            statistics_part_metric(world, group->name, "owned_core_hour", owned_per_hour);
    }
}

static void release(void *state) {
    struct cluster *cluster = state;
    fleet_free(cluster->fleet);
    task_queue_free(cluster->queue);
    g_free(cluster->cached);
    g_free(cluster);
}

const struct scheduler cluster_scheduler = {
    .name = "cluster",
    .summary = "a batch queue and file server, with workers rented from the cheapest sites",
    .read = cluster_settings_read,
    .start = start,
    .job_arrived = on_job_arrived,
    .host_changed = on_host_changed,
    .finish = finish,
    .free = release,
};
