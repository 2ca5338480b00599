/* Asking one node to run a task. */
#pragma once

#include "emulator/baselines/avocloudy/cloud.h"

/* One search for a node that will take `task`. */
struct cloud_search {
    struct cloud_node *origin;
    struct work_task *task;
    uint32_t attempts;
};

/* Whether the search has attempts left. */
bool cloud_may_ask(const struct cloud_search *search);
/* Whether the node took the task. No node is asked twice, and none once the attempts are spent. */
bool cloud_ask(struct cloud_search *search, struct cloud_node *node);
