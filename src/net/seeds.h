/* The addresses that the DHT starts from: the invitation's, those of remembered peers, and this
 * peer's advertised one. Names are resolved off the loop, and again from time to time. */
#pragma once

#include "daemon/internal.h"
#include "net/port.h"

struct seeds;

struct seeds *seeds_new(struct host *host, const struct port *port);
void seeds_free(struct seeds *seeds); /* Accepts NULL. */

/* Follows the membership and the settings as they now are. */
void seeds_renew(struct seeds *seeds);
