/* Sealed datagrams on a non-blocking UDP socket. */
#pragma once

#include "dht/envelope.h"

/* Drops what cannot be sent now, or not from a socket of that `family`. */
void datagrams_send(int fd, int family, struct envelope *envelope, const struct contact *to,
                    struct bytes message);

/* `protocol` is the sender's number. */
typedef void datagram_receiver(void *owner, const struct contact *from, uint8_t protocol,
                               struct bytes message);
/* Opens the waiting datagrams and passes them on. It takes only one batch, so that a flood leaves
 * time for other events. */
void datagrams_receive(int fd, struct envelope *envelope, datagram_receiver *on_message,
                       void *owner);
