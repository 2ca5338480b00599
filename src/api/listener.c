#include "api/listener.h"

#include "base/env.h"
#include "util/alarm.h"
#include "util/log.h"

#include <errno.h>
#include <event2/http.h>
#include <event2/listener.h>

#define ACCEPT_PAUSE_US (50 * MILLISECOND_US)

struct http_listener {
    struct evhttp *server;
    struct evhttp_bound_socket *socket;
    struct evconnlistener *acceptor;
    struct alarm resume;
};

/* libevent gives an error callback the server as its argument, and lets nobody choose another. So
 * the callback finds its listener here. */
static GSList *listeners;

static void on_accept_failed(struct evconnlistener *acceptor, void *server) {
    (void)server;
    log_fault("cannot accept a local connection: %s", g_strerror(errno));
    evconnlistener_disable(acceptor);
    for (GSList *item = listeners; item; item = item->next) {
        struct http_listener *listener = item->data;
        if (listener->acceptor == acceptor)
            alarm_set(&listener->resume, ACCEPT_PAUSE_US);
    }
}

static void resume_accepting(void *owner) {
    evconnlistener_enable(((struct http_listener *)owner)->acceptor);
}

struct http_listener *http_listener_new(struct evhttp *server, struct evhttp_bound_socket *socket) {
    struct http_listener *listener = g_new(struct http_listener, 1);
    *listener = (struct http_listener){
        .server = server, .socket = socket, .acceptor = evhttp_bound_socket_get_listener(socket)};
    alarm_init(&listener->resume, evconnlistener_get_base(listener->acceptor), resume_accepting,
               listener);
    evconnlistener_set_error_cb(listener->acceptor, on_accept_failed);
    listeners = g_slist_prepend(listeners, listener);
    return listener;
}

void http_listener_free(struct http_listener *listener) {
    if (!listener)
        return;
    listeners = g_slist_remove(listeners, listener);
    alarm_clear(&listener->resume);
    evhttp_del_accept_socket(listener->server, listener->socket);
    g_free(listener);
}
