/* A socket on which an HTTP server accepts connections. */
#pragma once

struct evhttp;
struct evhttp_bound_socket;
struct http_listener;

/* Makes `socket` pause after it has failed to accept, as it does when the peer is out of
 * descriptors. libevent would try again at once, and so spin. Callers wait in the kernel's backlog
 * meanwhile. Takes `socket`. */
struct http_listener *http_listener_new(struct evhttp *server, struct evhttp_bound_socket *socket);
/* Closes the socket. Call it before the server is freed. Accepts NULL. */
void http_listener_free(struct http_listener *listener);
