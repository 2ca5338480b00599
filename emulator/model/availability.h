/* Takes hosts down and brings them up again, by their group's distributions or trace, and tells the
 * scheduler of each change. */
#pragma once

#include "emulator/model/world.h"

/* After hosts_start. Decides which hosts are up at time 0, without telling the scheduler. */
void availability_start(struct world *world);
void availability_free(struct world *world);
