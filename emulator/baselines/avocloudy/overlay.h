/* A node that joins gets its neighbours from its site's supernode. Links hold both ways, and a node
 * that is left short of them gets new ones at once. */
#pragma once

#include "emulator/baselines/avocloudy/cloud.h"

void cloud_join(struct cloud_node *node);
void cloud_leave(struct cloud_node *node);
/* Moves a random one of the site's members from `index` on to `index`, and returns it. */
struct cloud_node *cloud_draw_member(struct cloud_site *site, guint index, struct random *random);
