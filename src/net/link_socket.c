#include "net/link_socket.h"

#include "net/address.h"

#include <netinet/tcp.h>
#include <unistd.h>

enum { UNSENT_BYTES = 256 * 1024, SILENCE_S = 60 };

int link_socket_connect(const struct address *address) {
    union socket_address name;
    int family = address_family(address);
    socklen_t size = address_to_socket(address, family, &name);
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, &name.any, size) == 0 || errno == EINPROGRESS)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

bool link_socket_is_connected(int fd) {
    union socket_address name;
    return getpeername(fd, &name.any, &(socklen_t){sizeof name}) == 0;
}

void link_socket_tune(int fd) {
    /* The kernel's queue is kept short, because a message cannot overtake file data there. The
     * keep-alives close a link whose other end has vanished. */
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, SILENCE_S / 2},
        {IPPROTO_TCP, TCP_KEEPINTVL, SILENCE_S / 6},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_S * 1000},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

struct link_addresses link_socket_addresses(int fd) {
    union socket_address local, remote;
    if (getsockname(fd, &local.any, &(socklen_t){sizeof local}) != 0 ||
        getpeername(fd, &remote.any, &(socklen_t){sizeof remote}) != 0)
        return (struct link_addresses){0};
    return (struct link_addresses){address_from_socket(&local.any),
                                   address_from_socket(&remote.any)};
}
