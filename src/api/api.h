/* The local API: HTTP and JSON for whoever owns the peer. docs/api.md describes the routes. */
#pragma once

#include "daemon/daemon.h"

struct evhttp;
struct evhttp_request;
struct api;
struct route;

/* Serves on the home's unix socket, which only its owner can open. */
struct api *api_new(struct host *host, GError **error);
/* Call it after host_run and before host_free. Accepts NULL. */
void api_free(struct api *api);

/* For another listener, which must first have made sure that the request is the owner's. */
void api_limit_requests(struct evhttp *listener);
void api_handle(struct api *api, struct evhttp_request *request, const char *path);
/* Serves a second table of routes, whose handlers find `extension` in the api. */
void api_extend(struct api *api, const struct route *more_routes, void *extension);

/* For `souk`, which links too little to answer them itself, when no peer is running: prints the
 * answer to "doctor", "schema", "preview" (of the job on standard input) or "settings" (under any
 * overrides there), or {"error": TEXT}. Returns an exit status: 2 if the input is at fault. */
int api_print_offline(const char *home, const char *question);
