#include "api/attachment.h"
#include "api/routes.h"
#include "util/json_file.h"

#include <event2/bufferevent.h>
#include <unistd.h>

enum { HEADER_BYTES_MAX = 32 << 10 };

/* The segments of a path that its route's placeholders matched, still escaped. */
struct captures {
    const char *job, *word, *rest;
};

static const char *after_prefix(const char *text, const char *prefix) {
    return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

static bool matches(const char *pattern, const char *path, struct captures *captures) {
    *captures = (struct captures){0};
    while (*pattern && *path) {
        const char *next;
        if (strcmp(pattern, "REST") == 0) {
            captures->rest = path;
            return true;
        }
        if ((next = after_prefix(pattern, "JOB")))
            captures->job = path;
        else if ((next = after_prefix(pattern, "WORD")))
            captures->word = path;
        else if (*pattern != *path)
            return false;
        path += next ? strcspn(path, "/") : 1;
        pattern = next ? next : pattern + 1;
    }
    return *pattern == *path;
}

static bool unescape(const char *start, const char *stops, char **text) {
    if (start)
        *text = g_uri_unescape_segment(start, start + strcspn(start, stops), NULL);
    return !start || *text;
}

static void dispatch(struct exchange *exchange, const struct route *route,
                     const struct captures *captures) {
    g_autofree char *job = NULL;
    g_autoptr(GError) error = NULL;
    if (!unescape(captures->job, "/", &job) || !unescape(captures->word, "/", &exchange->word) ||
        !unescape(captures->rest, "", &exchange->rest))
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
        struct captures captures;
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
    api->extension = extension;
}

void api_handle(struct api *api, struct evhttp_request *request, const char *path) {
    /* Reading goes on, so that a client that hangs up is noticed before it is answered. */
    bufferevent_enable(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)),
                       EV_READ);
    struct exchange *exchange = exchange_new(api, request);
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

void api_limit_requests(struct evhttp *listener) {
    evhttp_set_max_body_size(listener, JSON_BYTES_MAX);
    evhttp_set_max_headers_size(listener, HEADER_BYTES_MAX);
}

struct api *api_new(struct host *host, GError **error) {
    int fd = home_listen(host_home(host), error);
    if (fd < 0)
        return NULL;
    struct api *api = g_new(struct api, 1);
    *api = (struct api){
        .host = host,
        .listener = evhttp_new(host_events(host)),
        .watched = g_tree_new_full(id_order, NULL, g_free, (GDestroyNotify)g_queue_free),
        .attached = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
    };
    if (evhttp_accept_socket(api->listener, fd) != 0) {
        fail_with_errno(error, "cannot serve the local API");
        close(fd);
        api_free(api);
        return NULL;
    }
    api_limit_requests(api->listener);
    evhttp_set_gencb(api->listener, on_request, api);
    host_set_listener(host, exchange_on_job_changed, api);
    return api;
}

void api_free(struct api *api) {
    if (!api)
        return;
    detach_jobs(api);
    host_set_listener(api->host, NULL, NULL);
    while (!g_queue_is_empty(&api->exchanges))
        exchange_abandon(g_queue_peek_head(&api->exchanges));
    evhttp_free(api->listener);
    g_tree_unref(api->watched);
    g_hash_table_unref(api->attached);
    g_free(api);
}
