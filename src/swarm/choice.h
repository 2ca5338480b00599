/* Which chunk is asked of which source. */
#pragma once

#include "swarm/source.h"

/* Asks the source for as much as it has room for, as an origin and as a partner. */
void choose_for(struct source *source);
