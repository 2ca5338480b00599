#include "net/port.h"

#include "home/own_endpoints.h"

#include <errno.h>
#include <unistd.h>

/* The default buffer keeps only about a hundred datagrams of a burst. */
enum { UDP_BUFFER_BYTES = 4 << 20, FREE_PORT_TRIES = 20 };

static void set_option(int fd, int level, int name, int value) {
    setsockopt(fd, level, name, &value, sizeof value);
}

/* Fills in the port if it was 0. */
static bool bind_socket(int *fd, int type, struct address *address) {
    int family = address_family(address);
    union socket_address name;
    socklen_t size = address_to_socket(address, family, &name);
    *fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0)
        return false;
    if (family == AF_INET6)
        set_option(*fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (type == SOCK_STREAM) {
        set_option(*fd, SOL_SOCKET, SO_REUSEADDR, 1);
    } else {
        set_option(*fd, SOL_SOCKET, SO_RCVBUF, UDP_BUFFER_BYTES);
        set_option(*fd, SOL_SOCKET, SO_SNDBUF, UDP_BUFFER_BYTES);
    }
    if (bind(*fd, &name.any, size) != 0 || getsockname(*fd, &name.any, &size) != 0)
        return false;
    *address = address_from_socket(&name.any);
    return true;
}

static bool bind_pair(struct port *port, struct address address) {
    if (bind_socket(&port->udp, SOCK_DGRAM, &address) &&
        bind_socket(&port->tcp, SOCK_STREAM, &address) && listen(port->tcp, SOMAXCONN) == 0) {
        port->family = address_family(&address);
        port->address = address;
        port->endpoint.port = address.port;
        address_to_text(&address, port->text);
        return true;
    }
    int cause = errno;
    port_close(port);
    errno = cause;
    return false;
}

static bool bind_host(struct port *port, const char *host, uint16_t number) {
    struct address address;
    port->endpoint = (struct endpoint){.port = number, .has_port = true};
    g_strlcpy(port->endpoint.host, host, sizeof port->endpoint.host);
    if (!*host) {
        struct address every_ipv4 = {.ip = {[10] = 0xff, [11] = 0xff}, .port = number};
        return bind_pair(port, (struct address){.port = number}) ||
               (errno == EAFNOSUPPORT && bind_pair(port, every_ipv4));
    }
    if (address_resolve(&port->endpoint, true, &address, 1) == 1)
        return bind_pair(port, address);
    errno = EADDRNOTAVAIL;
    return false;
}

static bool bind_any_port(struct port *port, const char *host, uint16_t preferred) {
    for (int try = 0; try < FREE_PORT_TRIES; try++) {
        if (bind_host(port, host, try == 0 ? preferred : 0))
            return true;
        if (errno != EADDRINUSE && errno != EACCES)
            break;
    }
    return false;
}

bool port_open(struct port *port, const char *home, const char *listen, GError **error) {
    struct endpoint wanted, last = {0};
    *port = (struct port){.udp = -1, .tcp = -1};
    if (!endpoint_parse(listen, &wanted, error))
        return false;
    bool remembered = endpoint_recall(home, &last);
    uint16_t preferred = remembered ? last.port : wanted.has_port ? 0 : DEFAULT_PORT;
    bool bound = wanted.port
                     ? bind_host(port, wanted.host, wanted.port)
                     : (!*listen && remembered && bind_any_port(port, last.host, preferred)) ||
                           bind_any_port(port, wanted.host, preferred);
    if (!bound)
        return fail_with(error, SOUK_ERROR_FAILED, "cannot listen on %s: %s; %s",
                         *listen ? listen : "any port", g_strerror(errno),
                         errno == EADDRNOTAVAIL
                             ? "give --listen an address of this machine, and --advertise the one "
                               "that others see"
                             : "give --listen another port, or port 0 for a free one");
    if (remembered && !wanted.port && port->endpoint.port != last.port)
        g_warning("port %u is taken, so this peer has moved to %u; make a new invitation",
                  last.port, port->endpoint.port);
    return true;
}

void port_close(struct port *port) {
    if (port->udp >= 0)
        close(port->udp);
    if (port->tcp >= 0)
        close(port->tcp);
    port->udp = port->tcp = -1;
}

int port_open_other(const struct port *port) {
    struct address address = port->address;
    address.port = 0;
    int fd = -1;
    if (bind_socket(&fd, SOCK_DGRAM, &address) || fd < 0)
        return fd;
    close(fd);
    return -1;
}
