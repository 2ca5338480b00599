#include "api/api.h"

#include "api/attachment.h"
#include "api/listener.h"
#include "api/routes.h"
#include "api/step_tally.h"
#include "store/jobs.h"
#include "util/json_file.h"

#include <event2/bufferevent.h>
#include <unistd.h>

enum { HEADER_BYTES_MAX = 32 << 10 };

struct api {
    struct evhttp *server;
    struct http_listener *listener;
    struct handler_context context;
    struct open_exchanges *exchanges;
    const struct route *more_routes;
};

/* The segments of a path that its route's placeholders matched, still escaped. */
struct path_captures {
    const char *job, *word, *rest;
    size_t job_length, word_length;
};

static const char *after_prefix(const char *text, const char *prefix) {
    return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

/* A workflow's task is STEP/NUMBER, which is two segments. */
static size_t task_length(const char *path) {
    size_t first = strcspn(path, "/");
    size_t digits = path[first] ? strspn(path + first + 1, G_CSET_DIGITS) : 0;
    return digits > 0 ? first + 1 + digits : first;
}

static bool matches(const char *pattern, const char *path, struct path_captures *captures) {
    *captures = (struct path_captures){0};
    while (*pattern && *path) {
        const char *next;
        if (strcmp(pattern, "REST") == 0) {
            captures->rest = path;
            return true;
        }
        size_t length = 1;
        if ((next = after_prefix(pattern, "JOB"))) {
            captures->job = path;
            length = captures->job_length = strcspn(path, "/");
        } else if ((next = after_prefix(pattern, "WORD")) ||
                   (next = after_prefix(pattern, "TASK"))) {
            captures->word = path;
            length = captures->word_length =
                *pattern == 'T' ? task_length(path) : strcspn(path, "/");
        } else if (*pattern != *path) {
            return false;
        }
        path += length;
        pattern = next ? next : pattern + 1;
    }
    return *pattern == *path;
}

static bool unescape(const char *start, size_t length, char **text) {
    if (start)
        *text = g_uri_unescape_segment(start, start + length, NULL);
    return !start || *text;
}

static void dispatch(struct exchange *exchange, const struct route *route,
                     const struct path_captures *captures) {
    g_autofree char *job = NULL;
    g_autoptr(GError) error = NULL;
    if (!unescape(captures->job, captures->job_length, &job) ||
        !unescape(captures->word, captures->word_length, &exchange->word) ||
        !unescape(captures->rest, captures->rest ? strlen(captures->rest) : 0, &exchange->rest))
        answer_problem(exchange, HTTP_BADREQUEST, "the path has a malformed %% escape");
    else if (job &&
             !store_find_job(exchange->store, job, &exchange->job, &exchange->job_number, &error))
        answer_problem(exchange, HTTP_NOTFOUND, "%s", error->message);
    else
        exchange_start(exchange, route->handle);
}

/* Returns whether the request was dispatched. */
static bool try_routes(struct exchange *exchange, const struct route *route, const char *path,
                       bool *path_known) {
    for (; path && route && route->path; route++) {
        struct path_captures captures;
        if (!matches(route->path, path, &captures))
            continue;
        *path_known = true;
        if (route->method == evhttp_request_get_command(exchange->request)) {
            dispatch(exchange, route, &captures);
            return true;
        }
    }
    return false;
}

void api_extend(struct api *api, const struct route *more_routes, void *extension) {
    api->more_routes = more_routes;
    api->context.extension = extension;
}

void api_handle(struct api *api, struct evhttp_request *request, const char *path) {
    /* Reading goes on, so that a client that hangs up is noticed before it is answered. */
    bufferevent_enable(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)),
                       EV_READ);
    struct exchange *exchange = exchange_new(api->exchanges, request);
    if (!exchange)
        return;
    bool path_known = false;
    if (try_routes(exchange, routes, path, &path_known) ||
        try_routes(exchange, api->more_routes, path, &path_known))
        return;
    if (path_known)
        answer_problem(exchange, HTTP_BADMETHOD, "this path takes another method");
    else
        answer_problem(exchange, HTTP_NOTFOUND,
                       "this peer has no such route; after an upgrade, restart it");
}

static void on_request(struct evhttp_request *request, void *api) {
    api_handle(api, request, evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)));
}

void api_limit_requests(struct evhttp *server) {
    evhttp_set_max_body_size(server, JSON_BYTES_MAX);
    evhttp_set_max_headers_size(server, HEADER_BYTES_MAX);
}

struct api *api_new(struct daemon *daemon, GError **error) {
    int fd = home_listen(daemon_home(daemon), error);
    if (fd < 0)
        return NULL;
    struct api *api = g_new(struct api, 1);
    *api = (struct api){
        .server = evhttp_new(daemon_events(daemon)),
        .context = {.daemon = daemon,
                    .attachments = attachments_new(daemon),
                    .tallies = step_tallies_new()},
        .exchanges = open_exchanges_new(&api->context),
    };
    struct evhttp_bound_socket *socket = evhttp_accept_socket_with_handle(api->server, fd);
    if (!socket) {
        fail_with_errno(error, "cannot serve the local API");
        close(fd);
        api_free(api);
        return NULL;
    }
    api->listener = http_listener_new(api->server, socket);
    api_limit_requests(api->server);
    evhttp_set_gencb(api->server, on_request, api);
    daemon_set_listener(daemon, open_exchanges_on_job_changed, api->exchanges);
    return api;
}

void api_free(struct api *api) {
    if (!api)
        return;
    attachments_free(api->context.attachments);
    daemon_set_listener(api->context.daemon, NULL, NULL);
    open_exchanges_free(api->exchanges);
    step_tallies_free(api->context.tallies);
    http_listener_free(api->listener);
    evhttp_free(api->server);
    g_free(api);
}
