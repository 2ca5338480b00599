#include "emulator/baselines/avocloudy/ants.h"

#include "emulator/baselines/avocloudy/machines.h"
#include "emulator/model/statistics.h"

#define EVAPORATION 0.5F /* The weight of a new observation against a link's old pheromone. */
#define HOP_DECAY 0.5F   /* An idle machine counts for this much with each further hop. */
#define WEIGHT_MIN 0.01  /* So that every link keeps some chance of being chosen. */

static void mark(struct cloud_link *link, const struct host *far_end, float pheromone) {
    link->pheromone += EVAPORATION * (pheromone - link->pheromone);
    link->cores = (float)far_end->cores;
    link->memory_bytes = (float)far_end->memory_bytes;
}

static void scout(struct cloud_node *node) {
    struct cloud *cloud = node->cloud;
    struct cloud_link *trail[ANT_HOPS_MAX];
    uint32_t hops = 0;
    for (; hops < cloud->settings->scout_hops && node->links->len > 0; hops++) {
        trail[hops] = cloud_link_at(node, random_below(&cloud->choices, node->links->len));
        statistics_message(cloud->world, node->host->index, trail[hops]->host);
        statistics_message(cloud->world, trail[hops]->host, node->host->index);
        node = &cloud->nodes[trail[hops]->host];
    }
    for (float pheromone = 0; hops-- > 0;) {
        node = &cloud->nodes[trail[hops]->host];
        pheromone = cloud_is_idle(node) ? 1 : HOP_DECAY * pheromone;
        mark(trail[hops], node->host, pheromone);
    }
}

static void on_scout_due(void *owner) {
    struct cloud_node *node = owner;
    struct world *world = node->cloud->world;
    scout(node);
    events_post(&world->events, world_now(world) + node->cloud->settings->scout_period_us,
                on_scout_due, node);
}

void cloud_start_scouts(struct cloud *cloud) {
    for (uint32_t i = 0; i < cloud->world->scenario->host_count; i++)
        events_post(&cloud->world->events,
                    (int64_t)random_below(&cloud->choices, cloud->settings->scout_period_us),
                    on_scout_due, &cloud->nodes[i]);
}

/* The link's pheromone times how well its machine fits: 1 for just the right size, and less the
 * more it would waste or lack. */
static double weight_of(const struct cloud_link *link, const struct work_job *job) {
    double cores = job->cores, fit = 0.5;
    if (link->cores > 0 && job->memory_bytes > link->memory_bytes)
        fit = 0;
    else if (link->cores > 0)
        fit = (MIN(cores, link->cores) / MAX(cores, link->cores) +
               job->memory_bytes / link->memory_bytes) /
              2;
    return WEIGHT_MIN + link->pheromone * fit;
}

/* Chooses at random by weight, among the nodes not yet asked. NULL at a dead end. */
static struct cloud_link *choose_link(const struct cloud_node *node, const struct work_job *job) {
    struct cloud *cloud = node->cloud;
    struct cloud_link *chosen = NULL;
    double total = 0;
    for (guint i = 0; i < node->links->len; i++) {
        struct cloud_link *link = cloud_link_at(node, i);
        if (link->host >= cloud->world->scenario->seller_count ||
            cloud->nodes[link->host].search == cloud->searches)
            continue;
        double weight = weight_of(link, job);
        total += weight;
        if (random_uniform(&cloud->choices) * total < weight)
            chosen = link;
    }
    return chosen;
}

bool cloud_hunt(struct cloud_search *search) {
    struct cloud_node *node = search->origin;
    const struct avocloudy_settings *settings = node->cloud->settings;
    while (search->attempts < MIN(settings->hunter_hops, settings->attempts_max)) {
        struct cloud_link *link = choose_link(node, search->task->job);
        if (!link)
            return false;
        node = &node->cloud->nodes[link->host];
        bool taken = cloud_ask(search, node);
        mark(link, node->host, cloud_is_idle(node) ? 1 : 0);
        if (taken)
            return true;
    }
    return false;
}
