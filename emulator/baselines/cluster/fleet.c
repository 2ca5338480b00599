#include "emulator/baselines/cluster/fleet.h"

/* A host is unavailable while it is down or its price is above the bid. A retiring one is still
 * paid for, and works until its replacement has booted. */
enum node_state { NODE_UNAVAILABLE, NODE_AVAILABLE, NODE_RENTED, NODE_RETIRING, NODE_STATES };

struct fleet_node {
    struct fleet *fleet;
    const struct host *host;
    double price_per_hour; /* Of one core. */
    enum node_state state;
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
    struct fleet_node *nodes;     /* By seller. */
    struct site *sites;           /* By group. */
    GTree *by_state[NODE_STATES]; /* Nodes, the cheapest first. */
    uint32_t working;
    double rent, rent_per_hour;
    int64_t billed_us;
};

static int compare_prices(const void *a, const void *b) {
    const struct fleet_node *first = a, *second = b;
    if (first->price_per_hour != second->price_per_hour)
        return first->price_per_hour < second->price_per_hour ? -1 : 1;
    return (first->host->index > second->host->index) - (first->host->index < second->host->index);
}

static struct fleet_node *cheapest(const struct fleet *fleet, enum node_state state) {
    GTreeNode *first = g_tree_node_first(fleet->by_state[state]);
    return first ? g_tree_node_key(first) : NULL;
}

static struct fleet_node *most_expensive(const struct fleet *fleet, enum node_state state) {
    GTreeNode *last = g_tree_node_last(fleet->by_state[state]);
    return last ? g_tree_node_key(last) : NULL;
}

static const struct site_settings *site_of(const struct fleet_node *node) {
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

static double rent_per_hour_of(const struct fleet_node *node) {
    return node->state >= NODE_RENTED ? node->price_per_hour * node->host->cores : 0;
}

static void update_node(struct fleet_node *node, enum node_state state, double price_per_hour) {
    struct fleet *fleet = node->fleet;
    fleet_rent(fleet);
    fleet->rent_per_hour -= rent_per_hour_of(node);
    g_tree_remove(fleet->by_state[node->state], node);
    node->state = state;
    node->price_per_hour = price_per_hour;
    g_tree_insert(fleet->by_state[state], node, NULL);
    fleet->rent_per_hour += rent_per_hour_of(node);
}

static void set_working(struct fleet_node *node, bool working) {
    struct fleet *fleet = node->fleet;
    if (node->working == working)
        return;
    node->working = working;
    g_assert(working || fleet->working > 0);
    fleet->working += working ? 1 : -1;
    fleet->listener(fleet->owner, node->host, working);
}

static void halt(struct fleet_node *node, enum node_state state) {
    update_node(node, state, node->price_per_hour);
    event_cancel(&node->fleet->world->events, &node->booted);
    set_working(node, false);
}

static void rent_node(struct fleet_node *node) {
    struct world *world = node->fleet->world;
    update_node(node, NODE_RENTED, node->price_per_hour);
    if (world_now(world) == 0)
        set_working(node, true);
    else if (!node->working)
        event_schedule(&world->events, &node->booted, world_now(world) + site_of(node)->boot_us);
}

static void retire(struct fleet_node *node) {
    if (node->working)
        update_node(node, NODE_RETIRING, node->price_per_hour);
    else
        halt(node, NODE_AVAILABLE);
}

/* At one price, a host that still works comes before one that would have to boot. */
static struct fleet_node *best_candidate(const struct fleet *fleet) {
    struct fleet_node *offered = cheapest(fleet, NODE_AVAILABLE),
                      *retiring = cheapest(fleet, NODE_RETIRING);
    return !retiring || (offered && offered->price_per_hour < retiring->price_per_hour) ? offered
                                                                                        : retiring;
}

static void provision(struct fleet *fleet) {
    uint32_t nodes = fleet->settings->nodes;
    for (struct fleet_node *best; (best = best_candidate(fleet));) {
        if ((uint32_t)g_tree_nnodes(fleet->by_state[NODE_RENTED]) == nodes) {
            struct fleet_node *worst = most_expensive(fleet, NODE_RENTED);
            if (worst->price_per_hour <= best->price_per_hour)
                break;
            retire(worst);
        }
        rent_node(best);
    }
    for (struct fleet_node *node;
         fleet->working > nodes && (node = most_expensive(fleet, NODE_RETIRING));)
        halt(node, NODE_AVAILABLE);
    g_assert(fleet->working <= nodes);
}

static void on_booted(void *owner) {
    struct fleet_node *node = owner;
    set_working(node, true);
    provision(node->fleet);
}

static void update_availability(struct fleet_node *node) {
    if (!node->host->up || node->price_per_hour > site_of(node)->bid_per_hour)
        halt(node, NODE_UNAVAILABLE);
    else if (node->state == NODE_UNAVAILABLE)
        update_node(node, NODE_AVAILABLE, node->price_per_hour);
}

void fleet_host_changed(struct fleet *fleet, const struct host *host) {
    update_availability(&fleet->nodes[host->index]);
    provision(fleet);
}

static void on_price_changed(void *owner) {
    struct site *site = owner;
    double price_per_hour = site->next_change++->price_per_hour;
    for (uint32_t i = 0; i < site->group->count; i++) {
        struct fleet_node *node = &site->fleet->nodes[site->group->first + i];
        update_node(node, node->state, price_per_hour);
        update_availability(node);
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
        fleet->nodes[i] = (struct fleet_node){
            .fleet = fleet,
            .host = host,
            .price_per_hour = at_cost ? settings->owned_per_hour : host->price_per_hour,
            .booted = event_of(on_booted, &fleet->nodes[i]),
        };
        update_availability(&fleet->nodes[i]);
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
                            .nodes = g_new(struct fleet_node, scenario->seller_count),
                            .sites = g_new(struct site, scenario->group_count)};
    for (enum node_state state = 0; state < NODE_STATES; state++)
        fleet->by_state[state] = g_tree_new(compare_prices);
    for (uint32_t i = 0; i < scenario->group_count && !scenario->groups[i].buys; i++)
        open_site(fleet, &scenario->groups[i]);
    provision(fleet);
    return fleet;
}

void fleet_free(struct fleet *fleet) {
    for (enum node_state state = 0; state < NODE_STATES; state++)
        g_tree_unref(fleet->by_state[state]);
    g_free(fleet->nodes);
    g_free(fleet->sites);
    g_free(fleet);
}
