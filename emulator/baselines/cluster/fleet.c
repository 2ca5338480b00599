#include "emulator/baselines/cluster/fleet.h"

/* Where a host stands in the plan. */
enum standing { ABSENT, OFFERED, KEPT, RETIRING, STANDINGS };

struct node {
    struct fleet *fleet;
    const struct host *host;
    double price_per_hour; /* Of one core. */
    enum standing standing;
    bool working;
    struct event booted;
};

struct site {
    struct fleet *fleet;
    const struct host_group *group;
    const struct price_change *next_change;
};

struct fleet {
    struct world *world;
    const struct cluster_settings *settings;
    fleet_listener *listener;
    void *owner;
    struct node *nodes;      /* By seller. */
    struct site *sites;      /* By group. */
    GTree *ranks[STANDINGS]; /* Nodes, the cheapest first. */
    uint32_t working;
    double rent, rent_per_hour;
    int64_t billed_us;
};

static int compare_prices(const void *a, const void *b) {
    const struct node *first = a, *second = b;
    if (first->price_per_hour != second->price_per_hour)
        return first->price_per_hour < second->price_per_hour ? -1 : 1;
    return (first->host->index > second->host->index) - (first->host->index < second->host->index);
}

static struct node *cheapest(const struct fleet *fleet, enum standing standing) {
    GTreeNode *first = g_tree_node_first(fleet->ranks[standing]);
    return first ? g_tree_node_key(first) : NULL;
}

static struct node *dearest(const struct fleet *fleet, enum standing standing) {
    GTreeNode *last = g_tree_node_last(fleet->ranks[standing]);
    return last ? g_tree_node_key(last) : NULL;
}

static const struct site_settings *site_of(const struct node *node) {
    return &node->fleet->settings->sites[node->host->group->index];
}

double fleet_rent(struct fleet *fleet) {
    int64_t now_us = world_now(fleet->world);
    fleet->rent += fleet->rent_per_hour *
                   (double)world_measured_us(fleet->world, fleet->billed_us, now_us) / HOUR_US;
    fleet->billed_us = now_us;
    return fleet->rent;
}

uint32_t fleet_working(const struct fleet *fleet) {
    return fleet->working;
}

static double rent_per_hour_of(const struct node *node) {
    return node->standing >= KEPT ? node->price_per_hour * node->host->cores : 0;
}

static void rank(struct node *node, enum standing standing, double price_per_hour) {
    struct fleet *fleet = node->fleet;
    fleet_rent(fleet);
    fleet->rent_per_hour -= rent_per_hour_of(node);
    g_tree_remove(fleet->ranks[node->standing], node);
    node->standing = standing;
    node->price_per_hour = price_per_hour;
    g_tree_insert(fleet->ranks[standing], node, NULL);
    fleet->rent_per_hour += rent_per_hour_of(node);
}

static void set_working(struct node *node, bool working) {
    struct fleet *fleet = node->fleet;
    if (node->working == working)
        return;
    node->working = working;
    fleet->working += working ? 1 : -1;
    fleet->listener(fleet->owner, node->host, working);
}

static void halt(struct node *node, enum standing standing) {
    rank(node, standing, node->price_per_hour);
    event_cancel(&node->fleet->world->events, &node->booted);
    set_working(node, false);
}

static void keep(struct node *node) {
    struct world *world = node->fleet->world;
    rank(node, KEPT, node->price_per_hour);
    if (world_now(world) == 0)
        set_working(node, true);
    else if (!node->working)
        event_schedule(&world->events, &node->booted, world_now(world) + site_of(node)->boot_us);
}

static void retire(struct node *node) {
    if (node->working)
        rank(node, RETIRING, node->price_per_hour);
    else
        halt(node, OFFERED);
}

/* At one price, a host that still works comes before one that would have to boot. */
static struct node *best_candidate(const struct fleet *fleet) {
    struct node *offered = cheapest(fleet, OFFERED), *retiring = cheapest(fleet, RETIRING);
    return !retiring || (offered && offered->price_per_hour < retiring->price_per_hour) ? offered
                                                                                        : retiring;
}

static void provision(struct fleet *fleet) {
    uint32_t nodes = fleet->settings->nodes;
    for (struct node *best; (best = best_candidate(fleet));) {
        if ((uint32_t)g_tree_nnodes(fleet->ranks[KEPT]) == nodes) {
            struct node *worst = dearest(fleet, KEPT);
            if (worst->price_per_hour <= best->price_per_hour)
                break;
            retire(worst);
        }
        keep(best);
    }
    for (struct node *node; fleet->working > nodes && (node = dearest(fleet, RETIRING));)
        halt(node, OFFERED);
}

static void on_booted(void *owner) {
    struct node *node = owner;
    set_working(node, true);
    provision(node->fleet);
}

static void check_presence(struct node *node) {
    if (!node->host->up || node->price_per_hour > site_of(node)->bid_per_hour)
        halt(node, ABSENT);
    else if (node->standing == ABSENT)
        rank(node, OFFERED, node->price_per_hour);
}

void fleet_host_changed(struct fleet *fleet, const struct host *host) {
    check_presence(&fleet->nodes[host->index]);
    provision(fleet);
}

static void on_price_changed(void *owner) {
    struct site *site = owner;
    double price_per_hour = site->next_change++->price_per_hour;
    for (uint32_t i = 0; i < site->group->count; i++) {
        struct node *node = &site->fleet->nodes[site->group->first + i];
        rank(node, node->standing, price_per_hour);
        check_presence(node);
    }
    provision(site->fleet);
}

static void open_site(struct fleet *fleet, const struct host_group *group) {
    const struct site_settings *settings = &fleet->settings->sites[group->index];
    struct site *site = &fleet->sites[group->index];
    *site = (struct site){fleet, group, settings->changes};
    for (size_t i = 0; i < settings->change_count; i++)
        events_post(&fleet->world->events, settings->changes[i].at_us, on_price_changed, site);
    bool at_cost = !settings->has_price && !isnan(settings->owned_per_hour);
    for (uint32_t i = group->first; i < group->first + group->count; i++) {
        const struct host *host = &fleet->world->hosts[i];
        fleet->nodes[i] = (struct node){
            .fleet = fleet,
            .host = host,
            .price_per_hour = at_cost ? settings->owned_per_hour : host->price_per_hour,
            .booted = event_of(on_booted, &fleet->nodes[i]),
        };
        check_presence(&fleet->nodes[i]);
    }
}

struct fleet *fleet_new(struct world *world, const struct cluster_settings *settings,
                        fleet_listener *listener, void *owner) {
    const struct scenario *scenario = world->scenario;
    struct fleet *fleet = g_new(struct fleet, 1);
    *fleet = (struct fleet){.world = world,
                            .settings = settings,
                            .listener = listener,
                            .owner = owner,
                            .nodes = g_new(struct node, scenario->seller_count),
                            .sites = g_new(struct site, scenario->group_count)};
    for (enum standing standing = 0; standing < STANDINGS; standing++)
        fleet->ranks[standing] = g_tree_new(compare_prices);
    for (uint32_t i = 0; i < scenario->group_count && !scenario->groups[i].buys; i++)
        open_site(fleet, &scenario->groups[i]);
    provision(fleet);
    return fleet;
}

void fleet_free(struct fleet *fleet) {
    for (enum standing standing = 0; standing < STANDINGS; standing++)
        g_tree_unref(fleet->ranks[standing]);
    g_free(fleet->nodes);
    g_free(fleet->sites);
    g_free(fleet);
}
