/* Places a task. The policies differ in which nodes the task's own node asks, and in what order. */
#pragma once

#include "emulator/baselines/avocloudy/cloud.h"

/* Fails the task if nobody takes it. */
void cloud_place(struct cloud *cloud, struct work_task *task);
