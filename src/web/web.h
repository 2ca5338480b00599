/* The page: the local API and a few built-in files, served on loopback once `souk ui` asks.
 *
 * Any user of the machine can connect to a loopback port, and any web site can make a browser do
 * so. So every path starts with a secret, and Host and Origin must name this server. A cookie
 * would not do: browsers send it to every other port of the same host. */
#pragma once

#include "api/api.h"

struct web;

/* Adds the routes that open and close the page to `api`. Nothing listens yet. */
struct web *web_new(struct api *api, struct daemon *daemon);
/* Call it after api_free. Accepts NULL. */
void web_free(struct web *web);
