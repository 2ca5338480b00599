/* souk-test-ask HOME OTHER_HOME PORT JOB SHA256 SIZE: as the member whose home is HOME, asks the
 * peer of OTHER_HOME, on that port of 127.0.0.1, for a blob's first chunk. It prints the reply's
 * status and how many bytes came with it. */
#include "files/transfer/frame.h"
#include "net/links.h"
#include "net/port.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <sodium.h>
#include <stdio.h>

struct asker {
    struct event_base *base;
    struct links *links;
    struct frame request;
    bool answered;
};

static void on_opened(void *context, link_id link, const struct public_key *key) {
    (void)key;
    struct asker *asker = context;
    uint8_t header[FRAME_HEADER_BYTES_MAX];
    struct wire wire = wire_writer(header, sizeof header);
    frame_wire(&wire, &asker->request);
    links_send(asker->links, link, CHANNEL_FILES, wire_so_far(&wire));
}

static bool on_frame(void *context, link_id link, enum channel channel, struct evbuffer *frame) {
    (void)link;
    struct asker *asker = context;
    if (channel != CHANNEL_FILES)
        return true;
    size_t size = evbuffer_get_length(frame);
    struct wire wire = wire_reader((struct bytes){evbuffer_pullup(frame, -1), size});
    struct frame reply = {0};
    frame_wire(&wire, &reply);
    printf("%s %zu\n", reply.status == REPLY_REFUSED ? "refused" : "answered", size - wire.used);
    asker->answered = !wire.failed;
    return false;
}

static void on_drained(void *context, link_id link) {
    (void)context, (void)link;
}

static void on_closed(void *context, link_id link, const struct public_key *key, bool hung_up) {
    (void)link, (void)key, (void)hung_up;
    event_base_loopbreak(((struct asker *)context)->base);
}

int main(int count, char **arguments) {
    static const struct link_events events = {on_opened, on_frame, on_drained, on_closed, NULL};
    struct asker asker = {.request.kind = FRAME_CHUNK};
    struct identity own, other;
    struct membership membership;
    struct port port;
    if (count != 7 || sodium_init() < 0 || !identity_load(arguments[1], &own, NULL) ||
        !membership_load(arguments[1], &membership, NULL) ||
        !identity_load(arguments[2], &other, NULL) ||
        !id_from_text(arguments[4], &asker.request.job) ||
        !id_from_text(arguments[5], &asker.request.blob.id) ||
        !port_open(&port, "/nonexistent", "127.0.0.1:0", NULL))
        return 2;
    asker.request.blob.size = g_ascii_strtoull(arguments[6], NULL, 10);
    struct address address = port.address;
    address.port = g_ascii_strtoull(arguments[3], NULL, 10);
    asker.base = event_base_new();
    asker.links =
        links_new(asker.base, port.tcp, &own, membership.secret, 1, &events, &asker, NULL);
    links_dial(asker.links, &other.key, &address);
    event_base_dispatch(asker.base);
    links_free(asker.links);
    event_base_free(asker.base);
    port_close(&port);
    return !asker.answered;
}
