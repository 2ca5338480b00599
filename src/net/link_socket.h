/* The TCP socket under a link. Nothing here blocks. */
#pragma once

#include "base/id.h"

struct link_addresses {
    struct address local, remote;
};

/* Starts to connect. Returns the socket, or -1 with errno set. */
int link_socket_connect(const struct address *address);
bool link_socket_is_connected(int fd);
/* Sets the options that every link has. */
void link_socket_tune(int fd);
/* Zero unless it is connected. Accepts -1. */
struct link_addresses link_socket_addresses(int fd);
