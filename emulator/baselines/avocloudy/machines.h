/* A virtual machine runs one task at a time, first come first served. A desktop has one, with all
 * of its cores; a data centre starts, resizes and stops them by their load. */
#pragma once

#include "emulator/baselines/avocloudy/cloud.h"

void cloud_power_on(struct cloud_node *node);
/* Appends the tasks that it held, which are still open, to `tasks`. */
void cloud_power_off(struct cloud_node *node, GQueue *tasks);
/* Whether one of its machines took the task. */
bool cloud_offer(struct cloud_node *node, struct work_task *task);
bool cloud_is_idle(const struct cloud_node *node);
void cloud_free_machines(struct cloud_node *node);
