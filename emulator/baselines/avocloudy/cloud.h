/* The state of an AVoCloudy cloud (Sebastio, Amoretti and Lluch Lafuente, 2015). A task's own node
 * asks others, one at a time, until one expects to meet the deadline. Requests take no time. */
#pragma once

#include "emulator/baselines/avocloudy/settings.h"
#include "emulator/model/job.h"

/* One end of a link, with what ants have learnt of the other. */
struct cloud_link {
    uint32_t host;
    float pheromone;           /* From 0 to 1: how likely an idle machine is, there or beyond. */
    float cores, memory_bytes; /* 0 until an ant has been there. */
};

/* A host. A buyer is a mobile device, which has links but runs nothing. */
struct cloud_node {
    struct cloud *cloud;
    const struct host *host;
    const struct avocloudy_group *group;
    GPtrArray *vms; /* NULL while it is down, and for a buyer. */
    struct event control;
    GArray *links;
    uint32_t position; /* Among its site's members. */
    int64_t joined_us;
    uint64_t search; /* The last one that asked it. */
    GQueue held;     /* Its tasks that came while it was down. */
    uint32_t own_hits, own_misses;
    uint32_t good_reports, bad_reports; /* Its record in the reputation system. */
};

struct cloud_site {
    GPtrArray *members; /* The nodes that are up and run tasks, in any order. */
    struct cloud_node *supernode;
};

struct cloud_requests {
    uint64_t tasks, sent, refused;
};

enum cloud_policy { POLICY_RANDOM, POLICY_COOPERATIVE, POLICY_REPUTATION, POLICY_ANTS };

struct cloud {
    struct world *world;
    const struct avocloudy_settings *settings;
    enum cloud_policy policy;
    struct cloud_node *nodes;
    struct cloud_site *sites;
    struct random overlay, choices, errors;
    GPtrArray *candidates; /* Scratch for a search. */
    uint64_t searches;
    struct cloud_requests *requests; /* By class, of measured tasks. */
    uint64_t vms_started, vms_resized, vms_stopped;
};

static inline struct cloud_link *cloud_link_at(const struct cloud_node *node, guint index) {
    return &g_array_index(node->links, struct cloud_link, index);
}
