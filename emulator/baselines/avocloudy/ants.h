/* Scouts walk the overlay at random and mark each link with what lies beyond it. A task's hunter
 * follows those marks, towards idle machines that are just large enough, and asks at every step. */
#pragma once

#include "emulator/baselines/avocloudy/request.h"

void cloud_start_scouts(struct cloud *cloud);
/* Sends a hunter ant from the task's node. Returns whether a node took the task. */
bool cloud_hunt(struct cloud_search *search);
