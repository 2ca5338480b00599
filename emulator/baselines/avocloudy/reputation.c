#include "emulator/baselines/avocloudy/reputation.h"

bool cloud_is_willing(const struct cloud_node *node) {
    const struct cloud *cloud = node->cloud;
    return cloud->policy != POLICY_COOPERATIVE ||
           node->own_misses <=
               cloud->settings->miss_tolerance * (node->own_hits + node->own_misses);
}

double cloud_reputation(const struct cloud_node *node) {
    return (node->good_reports + 1.0) / (node->good_reports + node->bad_reports + 2.0);
}

void cloud_note_answer(struct cloud_node *node, bool taken) {
    *(taken ? &node->good_reports : &node->bad_reports) += 1;
}

void cloud_note_outcome(struct cloud *cloud, struct cloud_node *runner,
                        const struct work_task *task) {
    struct cloud_node *origin = &cloud->nodes[task->job->buyer];
    bool hit = task->outcome == WORK_SUCCEEDED;
    *(hit ? &origin->own_hits : &origin->own_misses) += 1;
    if (runner && runner != origin)
        *(hit ? &runner->good_reports : &runner->bad_reports) += 1;
}
