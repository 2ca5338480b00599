/* The one port on which a peer takes both datagrams and links. */
#pragma once

#include "net/address.h"

struct port {
    int udp, tcp; /* Non-blocking; `tcp` is listening. */
    int family;
    struct address address;
    struct endpoint endpoint; /* Its host is as it was asked for. */
    char text[ADDRESS_TEXT_SIZE];
};

/* Binds `listen`. If that names no host or no port, the one from last time is tried first, since
 * invitations and other peers remember it. Failing that, it takes every interface, and the default
 * port or else a free one. */
bool port_open(struct port *port, const char *home, const char *listen, GError **error);
void port_close(struct port *port);
/* A UDP socket on the same address but another port, or -1. */
int port_open_other(const struct port *port);
