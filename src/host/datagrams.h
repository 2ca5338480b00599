/* Sealed datagrams on a non-blocking UDP socket. */
#pragma once

#include "dht/envelope.h"

/* Drops what cannot be sent now, or not from a socket of that `family`. */
void datagrams_send(int fd, int family, struct envelope *envelope, const struct contact *to,
                    struct bytes message);
/* Passes on those that are waiting and that open, but only so many that a flood starves nothing. */
void datagrams_receive(int fd, struct envelope *envelope,
                       void (*on_message)(void *owner, const struct contact *from,
                                          struct bytes message),
                       void *owner);
