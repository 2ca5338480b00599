/* The two waits in a peer's life: for the market to answer, and for its work to be handed back. */
#pragma once

#include "daemon/internal.h"

void lifetime_clear(struct host *host);
