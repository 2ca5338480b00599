/* What can be told from an address alone. */
#pragma once

#include "base/id.h"

bool address_is_loopback(const struct address *address);
/* Whether it makes sense to send to an address that a peer at `source` has named: it is one
 * machine's, and not this machine's loopback unless the source is too. */
bool address_is_credible(const struct address *address, const struct address *source);
/* A short digest of the address's IPv4 /24 or IPv6 /48. */
uint16_t address_range(const struct address *address);
