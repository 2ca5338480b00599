/* The core's addresses, as the system's sockets and as text. */
#pragma once

#include "base/id.h"
#include "home/endpoint.h"

#include <netinet/in.h>

enum { ADDRESS_TEXT_SIZE = 56 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* AF_INET or AF_INET6. */
int address_family(const struct address *address);
struct address address_from_socket(const struct sockaddr *socket);
/* Returns its size, or 0 if a socket of `family` cannot reach `address`. */
socklen_t address_to_socket(const struct address *address, int family,
                            union socket_address *socket);

/* "192.0.2.1:4690" or "[2001:db8::1]:4690". Returns `text`. */
const char *address_to_text(const struct address *address, char text[static ADDRESS_TEXT_SIZE]);
/* Returns how many addresses it found. A host name blocks, and is looked up only with `by_name`. */
size_t address_resolve(const struct endpoint *endpoint, bool by_name, struct address *found,
                       size_t capacity);
