/* souk-test-web FOLDER ADDRESS...: a web server for tests, on one port of each loopback ADDRESS.
 * It prints the port, and then a line for each request.
 *
 * GET reads below FOLDER and PUT writes there. The query "to=URL" redirects, and "fail=N" answers
 * 503 to the server's first N requests with it. While FOLDER/down exists, everything gets a 503,
 * and while FOLDER/forbidden does, a 403. */
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <glib.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static int get(const char *path, struct evbuffer *body) {
    g_autofree char *content = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &content, &size, NULL))
        return HTTP_NOTFOUND;
    evbuffer_add(body, content, size);
    return HTTP_OK;
}

static int put(const char *path, struct evbuffer *body) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    const char *content = (const char *)evbuffer_pullup(body, -1);
    return g_file_set_contents(path, content, (gssize)evbuffer_get_length(body), NULL)
               ? HTTP_OK
               : HTTP_BADREQUEST;
}

static int answer(struct evhttp_request *request, long *failures) {
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *query = evhttp_uri_get_query(uri) ? evhttp_uri_get_query(uri) : "";
    g_autofree char *path = g_uri_unescape_string(evhttp_uri_get_path(uri), NULL);
    if (access("down", F_OK) == 0 ||
        (g_str_has_prefix(query, "fail=") && ++*failures <= strtol(query + 5, NULL, 10)))
        return HTTP_SERVUNAVAIL;
    if (access("forbidden", F_OK) == 0)
        return 403;
    if (g_str_has_prefix(query, "to=")) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Location", query + 3);
        return HTTP_MOVETEMP;
    }
    if (!path || *path != '/' || path[1] == '/' || strstr(path, ".."))
        return HTTP_BADREQUEST;
    return evhttp_request_get_command(request) == EVHTTP_REQ_PUT
               ? put(path + 1, evhttp_request_get_input_buffer(request))
               : get(path + 1, evhttp_request_get_output_buffer(request));
}

static void on_request(struct evhttp_request *request, void *failures) {
    printf("%s\n", evhttp_request_get_uri(request));
    fflush(stdout);
    evhttp_send_reply(request, answer(request, failures), NULL, NULL);
}

int main(int count, char **arguments) {
    if (count < 3 || chdir(arguments[1]) != 0)
        return 2;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    long failures = 0;
    struct event_base *base = event_base_new();
    struct evhttp *http = evhttp_new(base);
    evhttp_set_gencb(http, on_request, &failures);
    struct sockaddr_in bound = {0};
    for (int i = 2; i < count; i++) {
        struct evhttp_bound_socket *listener =
            evhttp_bind_socket_with_handle(http, arguments[i], ntohs(bound.sin_port));
        if (!listener || getsockname(evhttp_bound_socket_get_fd(listener),
                                     (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) != 0)
            return 1;
    }
    printf("%d\n", ntohs(bound.sin_port));
    fflush(stdout);
    return event_base_dispatch(base);
}
