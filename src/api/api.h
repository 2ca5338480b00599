/* The local API: HTTP and JSON for whoever owns the peer. docs/api.md describes the routes. */
#pragma once

#include "daemon/daemon.h"

struct evhttp;
struct evhttp_request;
struct api;
struct route;

/* Serves on the home's unix socket, which only its owner can open. */
struct api *api_new(struct daemon *daemon, GError **error);
/* Call it after daemon_run and before daemon_free. Accepts NULL. */
void api_free(struct api *api);

/* For another server, which must first have made sure that the request is the owner's. */
void api_limit_requests(struct evhttp *server);
void api_handle(struct api *api, struct evhttp_request *request, const char *path);
/* Serves a second table of routes, whose handlers find `extension` in their context. */
void api_extend(struct api *api, const struct route *more_routes, void *extension);

/* For `souk`, which links too little to answer them itself, when no peer is running: prints the
 * answer to "doctor", "schema", "preview" (of the job on standard input) or "settings" (under any
 * overrides there), or {"error": TEXT}. Returns an exit status: 2 if the input is at fault. */
int api_print_offline(const char *home, const char *question);
