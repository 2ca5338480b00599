#include "net/network.h"

#include "base/protocol.h"
#include "daemon/submissions.h"
#include "net/datagrams.h"
#include "net/links.h"
#include "net/peer_directory.h"
#include "net/port.h"
#include "net/seeds.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <sodium.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LINKS_MAX = 8192, DESCRIPTORS_WANTED = 4 * LINKS_MAX };

struct network {
    struct port port;
    struct event *readable;
    struct envelope *envelope;
    struct seeds *seeds;
};

static void send_datagram(void *context, const struct contact *to, struct bytes message) {
    struct network *network = ((struct host *)context)->network;
    datagrams_send(network->port.udp, network->port.family, network->envelope, to, message);
}

static void send_from_other_port(void *context, const struct contact *to, struct bytes message) {
    struct network *network = ((struct host *)context)->network;
    int fd = port_open_aside(&network->port);
    if (fd < 0)
        return;
    datagrams_send(fd, network->port.family, network->envelope, to, message);
    close(fd);
}

const struct dht_driver network_dht_driver = {.send = send_datagram,
                                              .send_from_other_port = send_from_other_port};

static void on_datagram(void *owner, const struct contact *from, uint8_t protocol,
                        struct bytes message) {
    if (protocol != protocol_own().number) {
        uint8_t buffer[VERSION_NOTICE_BYTES];
        struct bytes notice =
            roster_on_incompatible_datagram(owner, from, protocol, message, buffer);
        if (notice.size > 0)
            send_datagram(owner, from, notice);
        return;
    }
    dht_on_datagram(peer_dht(host_peer(owner)), from, message);
    roster_on_heard(owner, from);
}

static void on_readable(evutil_socket_t fd, short what, void *owner) {
    (void)what;
    datagrams_receive(fd, ((struct host *)owner)->network->envelope, on_datagram, owner);
}

static void log_link(struct host *host, link_id link, const struct public_key *key,
                     const char *event) {
    struct id peer = identity_id_of(key);
    char label[PEER_LABEL_SIZE];
    g_info("link %" G_GUINT64_FORMAT " to %s %s", link, host_label(host, &peer, label), event);
}

static void on_link_opened(void *context, link_id link, const struct public_key *key) {
    log_link(context, link, key, "opened");
    peer_on_link_opened(host_peer(context), link, key);
}

static bool on_frame(void *context, link_id link, enum channel channel, struct evbuffer *frame) {
    struct host *host = context;
    if (channel == CHANNEL_FILES)
        return files_on_frame(host->files, link, frame);
    struct bytes message = {evbuffer_pullup(frame, -1), evbuffer_get_length(frame)};
    if (message.size > 0)
        peer_on_message(host_peer(host), link, message);
    return message.size > 0;
}

static void on_drained(void *context, link_id link) {
    files_on_drained(((struct host *)context)->files, link);
}

static void on_link_closed(void *context, link_id link, const struct public_key *key,
                           bool hung_up) {
    struct host *host = context;
    log_link(host, link, key, hung_up ? "closed" : "broke");
    if (!hung_up) {
        peer_on_link_closed(host_peer(host), link);
        submissions_on_link_broken(host, key);
    }
    files_on_link_closed(host->files, link);
}

static const struct link_events link_events = {on_link_opened, on_frame, on_drained, on_link_closed,
                                               roster_on_incompatible_link};

/* Half of the descriptors are left for files, runs and the local API. */
static uint32_t link_capacity(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, DESCRIPTORS_WANTED));
    setrlimit(RLIMIT_NOFILE, &limit);
    return (uint32_t)MIN(limit.rlim_cur / 2, LINKS_MAX);
}

static struct envelope *make_envelope(const struct host *host) {
    struct id entropy;
    randombytes_buf(&entropy, sizeof entropy);
    return envelope_new(host->identity.secret, host->membership.secret, &entropy);
}

bool network_open(struct host *host, GError **error) {
    struct network *network = host->network = g_new0(struct network, 1);
    if (!port_open(&network->port, host->home, host->config->listen, error))
        return false;
    network->envelope = make_envelope(host);
    network->seeds = seeds_new(host, &network->port);
    network->readable =
        event_new(host->events, network->port.udp, EV_READ | EV_PERSIST, on_readable, host);
    event_add(network->readable, NULL);
    host->links = links_new(host->events, network->port.tcp, &host->identity,
                            host->membership.secret, link_capacity(), &link_events, host, error);
    return host->links != NULL;
}

void network_close(struct host *host) {
    struct network *network = g_steal_pointer(&host->network);
    if (!network)
        return;
    g_clear_pointer(&host->links, links_free);
    g_clear_pointer(&network->readable, event_free);
    seeds_free(network->seeds);
    envelope_free(network->envelope);
    port_close(&network->port);
    g_free(network);
}

void network_join(struct host *host) {
    g_autoptr(GError) error = NULL;
    if (!endpoint_remember(host->home, &host->network->port.endpoint, host->config->advertise,
                           &error))
        g_warning("%s", error->message);
    seeds_renew(host->network->seeds);
}

void network_rekey(struct host *host) {
    envelope_free(host->network->envelope);
    host->network->envelope = make_envelope(host);
    links_close_all(host->links);
}

const struct envelope_counters *network_counters(const struct host *host) {
    return envelope_counters(host->network->envelope);
}

const char *host_listening(const struct host *host) {
    return host->network->port.text;
}
