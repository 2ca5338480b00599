#include "emulator/baselines/avocloudy/request.h"

#include "emulator/baselines/avocloudy/machines.h"
#include "emulator/baselines/avocloudy/reputation.h"
#include "emulator/model/statistics.h"

bool cloud_may_ask(const struct cloud_search *search) {
    return search->attempts < search->origin->cloud->settings->attempts_max;
}

bool cloud_ask(struct cloud_search *search, struct cloud_node *node) {
    struct cloud *cloud = node->cloud;
    const struct work_job *job = search->task->job;
    if (!node->vms || node->search == cloud->searches || !cloud_may_ask(search))
        return false;
    node->search = cloud->searches;
    search->attempts++;
    bool taken = cloud_is_willing(node) && cloud_offer(node, search->task);
    cloud_note_answer(node, taken);
    cloud->requests[job->class->index].sent += job->measured;
    cloud->requests[job->class->index].refused += job->measured && !taken;
    statistics_message(cloud->world, job->buyer, node->host->index);
    statistics_message(cloud->world, node->host->index, job->buyer);
    return taken;
}
