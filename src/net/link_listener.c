#include "net/link_listener.h"

#include "base/env.h"
#include "util/alarm.h"
#include "util/log.h"

#include <errno.h>
#include <event2/listener.h>
#include <unistd.h>

#define ACCEPT_PAUSE_US (50 * MILLISECOND_US)
/* When there is no room for another handshake, one that has taken this long is dropped. */
#define HANDSHAKE_SLOW_US (2 * SECOND_US)

struct accepted_link {
    void *link;
    int64_t accepted_us;
};

struct link_listener {
    const struct link_listener_events *events;
    void *owner;
    struct evconnlistener *socket;
    struct alarm resume;
    struct accepted_link unopened[HANDSHAKES_AT_ONCE_MAX];
    unsigned unopened_count;
    int64_t allowed_us; /* Limits the rate of handshakes: each moves it further past the clock. */
};

static bool may_accept(const struct link_listener *listener, int64_t now_us) {
    return listener->allowed_us <= now_us + SECOND_US / 2 &&
           listener->unopened_count < HANDSHAKES_AT_ONCE_MAX;
}

/* Callers wait in the kernel's backlog meanwhile, so a burst is slowed and not refused. */
static void pause_accepting(struct link_listener *listener) {
    evconnlistener_disable(listener->socket);
    alarm_set(&listener->resume, ACCEPT_PAUSE_US);
}

static void resume_accepting(void *owner) {
    struct link_listener *listener = owner;
    int64_t now_us = g_get_monotonic_time();
    bool is_full = listener->unopened_count == HANDSHAKES_AT_ONCE_MAX;
    for (unsigned i = 0; is_full && i < listener->unopened_count; i++)
        if (now_us - listener->unopened[i].accepted_us > HANDSHAKE_SLOW_US)
            listener->events->drop(listener->unopened[i].link);
    if (may_accept(listener, now_us))
        evconnlistener_enable(listener->socket);
    else
        alarm_set(&listener->resume, ACCEPT_PAUSE_US);
}

void link_listener_offer(struct link_listener *listener, int socket) {
    int64_t now_us = g_get_monotonic_time();
    if (socket < 0)
        return;
    if (!may_accept(listener, now_us)) {
        close(socket);
        return;
    }
    listener->allowed_us =
        MAX(listener->allowed_us, now_us) + SECOND_US / HANDSHAKES_PER_SECOND_MAX;
    void *link = listener->events->accepted(listener->owner, socket);
    if (link)
        listener->unopened[listener->unopened_count++] = (struct accepted_link){link, now_us};
    if (!may_accept(listener, now_us))
        pause_accepting(listener);
}

bool link_listener_end_handshake(struct link_listener *listener, const void *link) {
    for (unsigned i = 0; i < listener->unopened_count; i++) {
        if (listener->unopened[i].link == link) {
            listener->unopened[i] = listener->unopened[--listener->unopened_count];
            return true;
        }
    }
    return false;
}

static void on_accepted(struct evconnlistener *socket, evutil_socket_t fd, struct sockaddr *from,
                        int from_size, void *listener) {
    (void)socket, (void)from, (void)from_size;
    link_listener_offer(listener, fd);
}

static void on_accept_failed(struct evconnlistener *socket, void *listener) {
    (void)socket;
    log_fault("cannot accept a link: %s", g_strerror(errno));
    pause_accepting(listener);
}

struct link_listener *link_listener_new(struct event_base *base, int tcp,
                                        const struct link_listener_events *events, void *owner) {
    struct link_listener *listener = g_new(struct link_listener, 1);
    *listener = (struct link_listener){
        .events = events,
        .owner = owner,
        .socket = evconnlistener_new(base, on_accepted, listener, LEV_OPT_CLOSE_ON_EXEC, 0, tcp)};
    evconnlistener_set_error_cb(listener->socket, on_accept_failed);
    alarm_init(&listener->resume, base, resume_accepting, listener);
    return listener;
}

void link_listener_free(struct link_listener *listener) {
    evconnlistener_free(listener->socket);
    alarm_clear(&listener->resume);
    g_free(listener);
}
