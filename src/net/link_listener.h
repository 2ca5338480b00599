/* Accepts connections for links, and limits how many handshakes strangers can cause. */
#pragma once

#include <stdbool.h>

struct event_base;
struct link_listener;

enum { HANDSHAKES_AT_ONCE_MAX = 64, HANDSHAKES_PER_SECOND_MAX = 200 };

struct link_listener_events {
    /* Takes the socket. Returns the link whose handshake has begun, or NULL. */
    void *(*accepted)(void *owner, int socket);
    /* That handshake is slow, and others wait. It must not be ended before this returns. */
    void (*drop)(void *link);
};

/* `tcp` is a listening socket. It and `events` are borrowed. */
struct link_listener *link_listener_new(struct event_base *base, int tcp,
                                        const struct link_listener_events *events, void *owner);
void link_listener_free(struct link_listener *listener);

/* Takes `socket` as if it had just been accepted, or closes it if the limits do not allow that.
 * Accepts -1. */
void link_listener_offer(struct link_listener *listener, int socket);
/* The link has opened or closed. Returns whether it was in a handshake that began here. */
bool link_listener_end_handshake(struct link_listener *listener, const void *link);
