/* A volunteer's BOINC client: it fetches results, runs them, uploads them and reports them. */
#pragma once

#include "emulator/baselines/boinc/client_state.h"

/* Free it with g_free. It does nothing until it is first reviewed. */
struct client *client_new(struct client_group *group, const struct host *host);
/* Does all that is due. To be called at the start, and when the host comes up or goes down. */
void client_poll(struct client *client);
/* For `prefetch` of struct events. */
bool client_prefetch(event_handler *fire, void *owner, unsigned step);
