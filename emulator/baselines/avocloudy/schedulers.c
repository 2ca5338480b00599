/* The four AVoCloudy schedulers: starting the cloud, reacting to jobs and hosts, and its figures.
 */
#include "emulator/baselines/avocloudy/ants.h"
#include "emulator/baselines/avocloudy/machines.h"
#include "emulator/baselines/avocloudy/overlay.h"
#include "emulator/baselines/avocloudy/reputation.h"
#include "emulator/baselines/avocloudy/search.h"
#include "emulator/model/scheduler.h"
#include "emulator/model/statistics.h"
#include "emulator/model/workload.h"

static void place_all(struct cloud *cloud, GQueue *tasks) {
    for (struct work_task *task; (task = g_queue_pop_head(tasks));)
        cloud_place(cloud, task);
}

static void come_up(struct cloud_node *node) {
    if (!node->host->group->buys)
        cloud_power_on(node);
    cloud_join(node);
    place_all(node->cloud, &node->held);
}

static void go_down(struct cloud_node *node) {
    struct cloud *cloud = node->cloud;
    GQueue tasks = G_QUEUE_INIT;
    cloud_leave(node);
    if (node->vms)
        cloud_power_off(node, &tasks);
    if (cloud->settings->resubmit || (node->group->gives_notice && !node->host->dead))
        place_all(cloud, &tasks);
    for (struct work_task *task; (task = g_queue_pop_head(&tasks));) {
        work_task_fail(cloud->world, task, WORK_FAILED);
        cloud_note_outcome(cloud, node, task);
    }
}

static void on_host_changed(void *state, struct host *host) {
    struct cloud *cloud = state;
    (host->up ? come_up : go_down)(&cloud->nodes[host->index]);
}

static void on_job_arrived(void *state, struct work_job *job) {
    struct cloud *cloud = state;
    cloud->requests[job->class->index].tasks += job->measured ? job->task_count : 0;
    for (uint32_t i = 0; i < job->task_count; i++)
        cloud_place(cloud, &job->tasks[i]);
}

static double data_centre_vms(void *owner) {
    const struct cloud *cloud = owner;
    uint32_t count = 0;
    for (uint32_t i = 0; i < cloud->world->scenario->seller_count; i++)
        if (cloud->nodes[i].vms && cloud->nodes[i].group->data_centre)
            count += cloud->nodes[i].vms->len;
    return count;
}

static void *start(struct world *world, const struct avocloudy_settings *settings,
                   enum cloud_policy policy) {
    const struct scenario *scenario = world->scenario;
    struct cloud *cloud = g_new(struct cloud, 1);
    *cloud = (struct cloud){
        .world = world,
        .settings = settings,
        .policy = policy,
        .nodes = g_new(struct cloud_node, scenario->host_count),
        .sites = g_new0(struct cloud_site, scenario->site_count),
        .overlay = random_stream(world->seed, "avocloudy overlay"),
        .choices = random_stream(world->seed, "avocloudy choices"),
        .errors = random_stream(world->seed, "avocloudy errors"),
        .candidates = g_ptr_array_new(),
        .requests = g_new0(struct cloud_requests, scenario->class_count),
    };
    for (uint32_t i = 0; i < scenario->site_count; i++)
        cloud->sites[i].members = g_ptr_array_new();
    for (uint32_t i = 0; i < scenario->host_count; i++) {
        const struct host *host = &world->hosts[i];
        cloud->nodes[i] = (struct cloud_node){
            .cloud = cloud,
            .host = host,
            .group = &settings->groups[host->group->index],
            .links = g_array_new(false, false, sizeof(struct cloud_link)),
        };
        if (host->up)
            come_up(&cloud->nodes[i]);
    }
    if (policy == POLICY_ANTS)
        cloud_start_scouts(cloud);
    statistics_gauge(world, "data_centre_vms", data_centre_vms, cloud);
    return cloud;
}

static void report_requests(struct world *world, const char *part, struct cloud_requests requests) {
    double sent = (double)requests.sent;
    statistics_part_metric(world, part, "requests_per_task", sent / (double)requests.tasks);
    statistics_part_metric(world, part, "refused_request_share", (double)requests.refused / sent);
}

static void finish(void *state) {
    struct cloud *cloud = state;
    const struct scenario *scenario = cloud->world->scenario;
    struct cloud_requests all = {0};
    for (uint32_t i = 0; i < scenario->class_count; i++) {
        if (scenario->class_count > 1)
            report_requests(cloud->world, scenario->classes[i].name, cloud->requests[i]);
        all.tasks += cloud->requests[i].tasks;
        all.sent += cloud->requests[i].sent;
        all.refused += cloud->requests[i].refused;
    }
    report_requests(cloud->world, "", all);
    statistics_metric(cloud->world, "vms_started", (double)cloud->vms_started);
    statistics_metric(cloud->world, "vms_resized", (double)cloud->vms_resized);
    statistics_metric(cloud->world, "vms_stopped", (double)cloud->vms_stopped);
}

static bool is_supernode(const struct cloud *cloud, uint32_t index) {
    return cloud->sites[cloud->world->hosts[index].site].supernode == &cloud->nodes[index];
}

/* Every node knows every supernode, but the graph shows only the links between supernodes. */
static const char *describe_overlay(void *state, const struct host *host, GArray *linked) {
    const struct cloud *cloud = state;
    const struct cloud_node *node = &cloud->nodes[host->index];
    for (guint i = 0; i < node->links->len; i++)
        g_array_append_val(linked, cloud_link_at(node, i)->host);
    if (!is_supernode(cloud, host->index))
        return host->group->buys ? "mobile" : node->group->data_centre ? "data centre" : "desktop";
    for (uint32_t i = 0; i < cloud->world->scenario->site_count; i++)
        if (i != host->site && cloud->sites[i].supernode)
            g_array_append_val(linked, cloud->sites[i].supernode->host->index);
    return "supernode";
}

static void release(void *state) {
    struct cloud *cloud = state;
    for (uint32_t i = 0; i < cloud->world->scenario->host_count; i++) {
        cloud_free_machines(&cloud->nodes[i]);
        g_array_unref(cloud->nodes[i].links);
        g_queue_clear(&cloud->nodes[i].held);
    }
    for (uint32_t i = 0; i < cloud->world->scenario->site_count; i++)
        g_ptr_array_unref(cloud->sites[i].members);
    g_ptr_array_unref(cloud->candidates);
    g_free(cloud->requests);
    g_free(cloud->sites);
    g_free(cloud->nodes);
    g_free(cloud);
}

#define AVOCLOUDY_SCHEDULER(word, policy, rule)                                                    \
    static void *start_##word(struct world *world, const void *settings) {                         \
        return start(world, settings, policy);                                                     \
    }                                                                                              \
    const struct scheduler avocloudy_##word##_scheduler = {                                        \
        .name = "avocloudy-" #word,                                                                \
        .summary = "AVoCloudy: " rule,                                                             \
        .section = "avocloudy",                                                                    \
        .read = avocloudy_read,                                                                    \
        .start = start_##word,                                                                     \
        .job_arrived = on_job_arrived,                                                             \
        .host_changed = on_host_changed,                                                           \
        .finish = finish,                                                                          \
        .overlay = describe_overlay,                                                               \
        .free = release,                                                                           \
    }

AVOCLOUDY_SCHEDULER(random, POLICY_RANDOM, "a node asks those it knows in random order");
AVOCLOUDY_SCHEDULER(cooperative, POLICY_COOPERATIVE,
                    "the same, but a node that misses too much helps nobody");
AVOCLOUDY_SCHEDULER(reputation, POLICY_REPUTATION, "a node asks the best reputed first");
AVOCLOUDY_SCHEDULER(ants, POLICY_ANTS, "a task follows the trails of an ant colony");
