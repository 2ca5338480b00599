/* Each node's record of hits and misses, which the cooperative and reputation policies use. */
#pragma once

#include "emulator/baselines/avocloudy/cloud.h"

/* The node was asked to run a task, and took it or refused. */
void cloud_note_answer(struct cloud_node *node, bool taken);
/* The task has settled. `runner` is the node that had it, or NULL. */
void cloud_note_outcome(struct cloud *cloud, struct cloud_node *runner,
                        const struct work_task *task);

/* From 0 to 1. A node with no record has 0.5. */
double cloud_reputation(const struct cloud_node *node);
/* False under the cooperative policy for a node whose own tasks miss too often. */
bool cloud_is_willing(const struct cloud_node *node);
