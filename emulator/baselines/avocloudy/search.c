#include "emulator/baselines/avocloudy/search.h"

#include "emulator/baselines/avocloudy/ants.h"
#include "emulator/baselines/avocloudy/machines.h"
#include "emulator/baselines/avocloudy/overlay.h"
#include "emulator/baselines/avocloudy/reputation.h"
#include "emulator/model/workload.h"

static int compare_reputations(const void *a, const void *b) {
    double first = cloud_reputation(*(struct cloud_node *const *)a);
    double second = cloud_reputation(*(struct cloud_node *const *)b);
    return (first < second) - (first > second);
}

static void add_shuffled(struct cloud *cloud, struct cloud_node *node) {
    GPtrArray *candidates = cloud->candidates;
    if (candidates->len == cloud->settings->contacts_max)
        return;
    g_ptr_array_add(candidates, node);
    size_t position = random_below(&cloud->choices, candidates->len);
    candidates->pdata[candidates->len - 1] = candidates->pdata[position];
    candidates->pdata[position] = node;
}

/* A node knows its neighbours, oldest link first, and every supernode. An ant has already tried the
 * neighbours. */
static bool ask_known_nodes(struct cloud_search *search) {
    struct cloud *cloud = search->origin->cloud;
    g_ptr_array_set_size(cloud->candidates, 0);
    for (guint i = 0; cloud->policy != POLICY_ANTS && i < search->origin->links->len; i++)
        add_shuffled(cloud, &cloud->nodes[cloud_link_at(search->origin, i)->host]);
    for (uint32_t i = 0; i < cloud->world->scenario->site_count; i++)
        if (cloud->sites[i].supernode)
            add_shuffled(cloud, cloud->sites[i].supernode);
    if (cloud->policy == POLICY_REPUTATION)
        g_ptr_array_sort(cloud->candidates, compare_reputations);
    for (guint i = 0; i < cloud->candidates->len; i++)
        if (cloud_ask(search, cloud->candidates->pdata[i]))
            return true;
    return false;
}

/* Each supernode in turn, from the node's own, names some of its site's members. */
static bool ask_referred_nodes(struct cloud_search *search) {
    struct cloud *cloud = search->origin->cloud;
    uint32_t site_count = cloud->world->scenario->site_count;
    for (uint32_t i = 0; i < site_count && cloud_may_ask(search); i++) {
        struct cloud_site *site = &cloud->sites[(search->origin->host->site + i) % site_count];
        for (guint j = 0; j < MIN(cloud->settings->referrals, site->members->len); j++)
            if (cloud_ask(search, cloud_draw_member(site, j, &cloud->choices)))
                return true;
    }
    return false;
}

void cloud_place(struct cloud *cloud, struct work_task *task) {
    struct cloud_node *origin = &cloud->nodes[task->job->buyer];
    task->booked = false;
    if (!origin->host->up && !origin->host->dead) {
        g_queue_push_tail(&origin->held, task);
        return;
    }
    struct cloud_search search = {.origin = origin, .task = task};
    origin->search = ++cloud->searches;
    if (!origin->host->dead &&
        ((cloud->settings->self_first && origin->vms && cloud_offer(origin, task)) ||
         (cloud->policy == POLICY_ANTS && cloud_hunt(&search)) || ask_known_nodes(&search) ||
         ask_referred_nodes(&search)))
        return;
    work_task_fail(cloud->world, task, task->runs_started ? WORK_FAILED : WORK_REFUSED);
    cloud_note_outcome(cloud, NULL, task);
}
