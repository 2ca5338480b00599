/* The programs that are installed beside `souk`, and that link what it does not. */
#pragma once

#include "cli/client.h"

/* Replaces this process. `arguments[0]` is overwritten. Returns only with an error. */
void sibling_exec(const char *name, char **arguments, GError **error);

/* Has souk-peer answer a question of api_print_offline, about `body` if there is one. */
json_t *ask_sibling(struct client *client, const char *question, const json_t *body,
                    GError **error);
/* The same, but a running peer is asked for /api/`question`, with POST if there is a `body`. */
json_t *ask_peer_or_sibling(struct client *client, const char *question, const json_t *body,
                            GError **error);
