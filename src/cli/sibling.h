/* The programs that are installed beside `souk`, and that link what it does not. */
#pragma once

#include "cli/client.h"

/* Replaces this process. `arguments[0]` is overwritten. Returns only with an error. */
void sibling_exec(const char *name, char **arguments, GError **error);

/* Asks the peer for /api/`question`, with POST if there is a `body`. With no peer running, has
 * souk-peer work the answer out. */
json_t *ask_peer_or_sibling(struct client *client, const char *question, const json_t *body,
                            GError **error);
