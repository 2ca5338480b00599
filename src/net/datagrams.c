#include "net/datagrams.h"

#include "home/identity.h"
#include "net/address.h"

enum { DATAGRAMS_PER_TURN = 32 };

void datagrams_send(int fd, int family, struct envelope *envelope, const struct contact *to,
                    struct bytes message) {
    uint8_t datagram[DATAGRAM_BYTES_MAX];
    union socket_address name;
    socklen_t name_size = address_to_socket(&to->address, family, &name);
    size_t size = name_size ? envelope_seal(envelope, &to->key, message, datagram) : 0;
    if (size > 0)
        sendto(fd, datagram, size, 0, &name.any, name_size);
}

void datagrams_receive(int fd, struct envelope *envelope, datagram_receiver *on_message,
                       void *owner) {
    uint8_t datagrams[DATAGRAMS_PER_TURN][DATAGRAM_BYTES_MAX + 1]; /* To detect a longer one. */
    union socket_address names[DATAGRAMS_PER_TURN];
    struct iovec parts[DATAGRAMS_PER_TURN];
    struct mmsghdr headers[DATAGRAMS_PER_TURN];
    for (size_t i = 0; i < DATAGRAMS_PER_TURN; i++) {
        parts[i] = (struct iovec){datagrams[i], sizeof datagrams[i]};
        headers[i].msg_hdr = (struct msghdr){.msg_name = &names[i],
                                             .msg_namelen = sizeof names[i],
                                             .msg_iov = &parts[i],
                                             .msg_iovlen = 1};
    }
    int count = recvmmsg(fd, headers, DATAGRAMS_PER_TURN, 0, NULL);
    for (int i = 0; i < count; i++) {
        uint8_t message[DHT_MESSAGE_BYTES_MAX];
        struct envelope_sender sender;
        size_t size = envelope_open(envelope, (struct bytes){datagrams[i], headers[i].msg_len},
                                    &sender, message);
        if (size == 0)
            continue;
        struct contact from = {identity_id_of(&sender.key), sender.key,
                               address_from_socket(&names[i].any)};
        on_message(owner, &from, sender.protocol, (struct bytes){message, size});
    }
}
