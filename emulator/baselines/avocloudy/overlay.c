#include "emulator/baselines/avocloudy/overlay.h"

#define INITIAL_PHEROMONE 0.5F

static struct cloud_site *site_of(const struct cloud_node *node) {
    return &node->cloud->sites[node->host->site];
}

static void put_member(struct cloud_site *site, guint index, struct cloud_node *node) {
    site->members->pdata[index] = node;
    node->position = index;
}

struct cloud_node *cloud_draw_member(struct cloud_site *site, guint index, struct random *random) {
    struct cloud_node *drawn =
        site->members->pdata[index + random_below(random, site->members->len - index)];
    put_member(site, drawn->position, site->members->pdata[index]);
    put_member(site, index, drawn);
    return drawn;
}

/* The number of links if there is none. */
static guint find_link(const struct cloud_node *node, const struct cloud_node *other) {
    guint index = 0;
    while (index < node->links->len && cloud_link_at(node, index)->host != other->host->index)
        index++;
    return index;
}

static void add_link(struct cloud_node *node, const struct cloud_node *other) {
    struct cloud_link link = {.host = other->host->index, .pheromone = INITIAL_PHEROMONE};
    g_array_append_val(node->links, link);
}

static void add_neighbours(struct cloud_node *node) {
    struct cloud_site *site = site_of(node);
    for (guint i = 0;
         i < site->members->len && node->links->len < node->cloud->settings->neighbours; i++) {
        struct cloud_node *other = cloud_draw_member(site, i, &node->cloud->overlay);
        if (other != node && find_link(node, other) == node->links->len) {
            add_link(node, other);
            add_link(other, node);
        }
    }
}

/* Data centres first, and then whoever has been up longest. */
static void consider_as_supernode(struct cloud_site *site, struct cloud_node *node) {
    const struct cloud_node *holder = site->supernode;
    if (!holder || (!holder->group->data_centre == !node->group->data_centre
                        ? node->joined_us < holder->joined_us
                        : node->group->data_centre != NULL))
        site->supernode = node;
}

void cloud_join(struct cloud_node *node) {
    struct cloud_site *site = site_of(node);
    node->joined_us = world_now(node->cloud->world);
    add_neighbours(node);
    if (node->host->group->buys)
        return;
    node->position = site->members->len;
    g_ptr_array_add(site->members, node);
    consider_as_supernode(site, node);
}

static void remove_member(struct cloud_site *site, const struct cloud_node *node) {
    g_assert(site->members->pdata[node->position] == node);
    put_member(site, node->position, site->members->pdata[site->members->len - 1]);
    g_ptr_array_remove_index(site->members, site->members->len - 1);
    if (site->supernode != node)
        return;
    site->supernode = NULL;
    for (guint i = 0; i < site->members->len; i++)
        consider_as_supernode(site, site->members->pdata[i]);
}

void cloud_leave(struct cloud_node *node) {
    if (!node->host->group->buys)
        remove_member(site_of(node), node);
    for (guint i = 0; i < node->links->len; i++) {
        struct cloud_node *other = &node->cloud->nodes[cloud_link_at(node, i)->host];
        g_array_remove_index(other->links, find_link(other, node));
        add_neighbours(other);
    }
    g_array_set_size(node->links, 0);
}
