/* The one-shot operations of dht.h, which the node owns until they end. */
#pragma once

#include "dht/types.h"

/* Frees those under way, without their callbacks. */
void operations_clear(struct dht *dht);
