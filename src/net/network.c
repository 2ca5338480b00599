#include "net/network.h"

#include <event2/event.h>
#include <sodium.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LINKS_MAX = 8192, DESCRIPTORS_WANTED = 4 * LINKS_MAX };

struct network {
    const struct identity *identity;
    const uint8_t *secret;
    const struct network_events *events;
    void *context;
    struct port port;
    struct event *readable;
    struct envelope *envelope;
    struct links *links;
};

void network_send(struct network *network, const struct contact *to, struct bytes message) {
    datagrams_send(network->port.udp, network->port.family, network->envelope, to, message);
}

void network_send_from_other_port(struct network *network, const struct contact *to,
                                  struct bytes message) {
    int fd = port_open_other(&network->port);
    if (fd < 0)
        return;
    datagrams_send(fd, network->port.family, network->envelope, to, message);
    close(fd);
}

static void on_readable(evutil_socket_t fd, short what, void *owner) {
    (void)what;
    struct network *network = owner;
    datagrams_receive(fd, network->envelope, network->events->datagram, network->context);
}

/* Half of the descriptors are left for files, runs and the local API. */
static uint32_t link_capacity(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, DESCRIPTORS_WANTED));
    setrlimit(RLIMIT_NOFILE, &limit);
    return (uint32_t)MIN(limit.rlim_cur / 2, LINKS_MAX);
}

static struct envelope *make_envelope(const struct network *network) {
    struct id entropy;
    randombytes_buf(&entropy, sizeof entropy);
    return envelope_new(network->identity->secret, network->secret, &entropy);
}

struct network *network_open(struct event_base *base, const char *home, const char *listen,
                             const struct identity *identity,
                             const uint8_t secret[static MARKET_SECRET_BYTES],
                             const struct network_events *events, void *context, GError **error) {
    struct network *network = g_new(struct network, 1);
    *network = (struct network){
        .identity = identity, .secret = secret, .events = events, .context = context};
    if (port_open(&network->port, home, listen, error))
        network->links = links_new(base, network->port.tcp, identity, secret, link_capacity(),
                                   &events->link, context, error);
    if (!network->links) {
        network_close(network);
        return NULL;
    }
    network->envelope = make_envelope(network);
    network->readable =
        event_new(base, network->port.udp, EV_READ | EV_PERSIST, on_readable, network);
    event_add(network->readable, NULL);
    return network;
}

void network_close(struct network *network) {
    if (!network)
        return;
    links_free(network->links);
    g_clear_pointer(&network->readable, event_free);
    envelope_free(network->envelope);
    port_close(&network->port);
    g_free(network);
}

void network_rekey(struct network *network) {
    envelope_free(network->envelope);
    network->envelope = make_envelope(network);
    links_close_all(network->links);
}

struct links *network_links(const struct network *network) {
    return network->links;
}

const struct port *network_port(const struct network *network) {
    return &network->port;
}

const struct envelope_counters *network_counters(const struct network *network) {
    return envelope_counters(network->envelope);
}
