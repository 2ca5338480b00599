/* Calls to the local API of the peer in a home. Errors are of SOUK_ERROR, and SOUK_ERROR_INVALID
 * means that the peer found fault with the request. */
#pragma once

#include "cli/sink.h"
#include "home/home.h"

struct client {
    char *home;
    bool catching;
    int signals;         /* A signalfd, while catching. */
    int caught;          /* The last signal read from it, or 0. */
    bool keep_open;      /* The next call's connection stays open until this process ends. */
    bool shows_transfer; /* The next call shows on a terminal how far its files have come. */
    int kept;            /* That connection, or 0. Later calls use it, and close it if they fail. */
};

/* From now on SIGINT, SIGTERM, SIGHUP and SIGPIPE make a call fail with G_FILE_ERROR_INTR, not end
 * the process. */
void client_catch_signals(struct client *client);
/* Lets them end it again, as any that is pending then does. */
void client_release_signals(struct client *client);

/* Sends `body`, which may be NULL and is not consumed, and returns the answer. Each "%s" in `path`
 * is replaced by the next argument, escaped for a URL. */
json_t *client_call(struct client *client, const char *method, const json_t *body, GError **error,
                    const char *path, ...);
/* Sends a POST with no body, and does not learn what comes of it. No call may follow. */
void client_notify_last(const struct client *client, const char *path, ...);
/* Passes the answer to a GET on to `out` as it arrives. */
bool client_download(struct client *client, struct sink *out, GError **error, const char *path,
                     ...);

/* Whether the peer has closed the connection that was kept open. It says so only once. */
bool client_lost_kept_connection(struct client *client);

/* Whether a call failed because no peer is running. If so, clears the error. */
bool client_found_no_peer(GError **error);
