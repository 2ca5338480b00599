#include "net/links.h"

#include "base/protocol.h"
#include "files/files.h"
#include "home/revocation.h"
#include "net/address.h"
#include "net/link_listener.h"
#include "net/link_meter.h"
#include "net/tls.h"
#include "net/tls_stream.h"
#include "util/alarm.h"
#include "util/log.h"

#include <event2/buffer.h>
#include <sodium.h>
#include <unistd.h>

enum { HEADER_BYTES = 4, HELLO_BYTES_MAX = 4096 };
#define HANDSHAKE_US (15 * SECOND_US)
#define LINGER_US (10 * SECOND_US)
/* How long a dial has for its handshake, if it could go through a relay instead. */
#define DETOUR_AFTER_US SECOND_US
#define FEATURE_RELAY "relay"

/* The only channel of a link that serves relaying. A dial passes its own relay, and the other's. */
enum { CHANNEL_RELAYING = 16, RELAYS_PER_LINK_MAX = 2 };

/* No protocol has this number, so such a frame is never taken for a hello. */
enum { CHANNEL_REVOCATION = 255 };

static size_t frame_bytes_max(uint8_t channel) {
    if (channel == CHANNEL_REVOCATION)
        return REVOCATION_BYTES_MAX;
    if (channel == CHANNEL_RELAYING)
        return RELAY_MESSAGE_BYTES_MAX;
    return channel == CHANNEL_MARKET ? MESSAGE_BYTES_MAX : FILES_FRAME_BYTES_MAX;
}

enum link_state {
    LINK_HANDSHAKING,
    LINK_PROVING,
    LINK_MISMATCHED, /* The secrets differ. Each end sends one revocation, which may be empty. */
    LINK_GREETING,
    LINK_ASKING_RELAY,
    LINK_RESTARTING, /* On `next_socket`, once the loop has left the old stream. */
    LINK_OPEN,
    LINK_CLOSING
};

struct link {
    link_id id;
    struct links *links;
    struct tls_stream *stream; /* NULL if there was no socket. */
    struct alarm end;          /* Closes it. */
    enum link_state state;
    struct public_key key;
    char *features; /* The other end's, once the link has opened. */
    bool dialled, opened, hung_up;
    bool relaying; /* It serves relaying, and is none of the owner's. */

    /* Of a dial. */
    bool any_key, only_compares;
    bool connecting;       /* It is not yet known to have a TCP connection. */
    struct public_key met; /* Whoever made the last handshake. If not `key`, it has to relay. */
    bool may_detour;       /* If the connection fails. */
    struct address onward; /* Where the next relay is to dial; zero if `key` is its client. */
    unsigned relays;       /* Those that it passes so far. */
    int next_socket;

    /* What is being read: the proof, a frame's header, or its body if there is one. */
    uint8_t proof[PROOF_BYTES], header[HEADER_BYTES];
    uint8_t *body;
    size_t filled;
};

struct links {
    struct event_base *base;
    SSL_CTX *tls;
    struct protocol protocol;
    const uint8_t *secret;
    const struct link_events *events;
    void *context;
    GHashTable *by_id;
    link_id next_id;
    uint32_t capacity;
    struct evbuffer *frame;
    struct link_counters counters;
    struct link_meter *meter;

    const struct relaying_events *relaying;
    void *relaying_context;
    struct contact detour; /* Port 0 for none. */

    const struct revocation_exchange *exchange;
    void *exchange_context;

    struct link_listener *listener;
};

static struct link *find_open(const struct links *links, link_id id) {
    struct link *link = g_hash_table_lookup(links->by_id, &id);
    return link && link->state == LINK_OPEN ? link : NULL;
}

static void link_free(void *item) {
    struct link *link = item;
    alarm_clear(&link->end);
    tls_stream_free(link->stream);
    if (link->next_socket >= 0)
        close(link->next_socket);
    g_free(link->body);
    g_free(link->features);
    g_free(link);
}

static void link_close(struct link *link) {
    struct links *links = link->links;
    g_hash_table_steal(links->by_id, &link->id);
    bool counted = link->opened && !link->relaying;
    g_assert(links->counters.open >= counted);
    links->counters.open -= counted;
    links->counters.refused += link_listener_end_handshake(links->listener, link);
    if (link->relaying && (link->dialled || link->opened))
        links->relaying->closed(links->relaying_context, link->id, &link->key);
    else if ((link->dialled && !link->only_compares) || link->opened)
        links->events->closed(links->context, link->id, &link->key, link->hung_up);
    link_free(link);
}

/* Closes it from the loop, since the caller may be the core or one of the link's own events. */
static void link_abort(struct link *link) {
    link->state = LINK_CLOSING;
    if (link->stream)
        tls_stream_stop(link->stream);
    alarm_ring_soon(&link->end);
}

static void link_close_gracefully(struct link *link) {
    if (link->state == LINK_OPEN || link->state == LINK_GREETING ||
        link->state == LINK_MISMATCHED) {
        link->state = LINK_CLOSING;
        alarm_set(&link->end, LINGER_US);
        tls_stream_finish(link->stream);
    } else if (link->state != LINK_CLOSING) {
        link_abort(link);
    }
}

/* A peer that restarts or moves leaves dead links behind, so its oldest is closed. */
static void make_room_for(struct links *links, const struct link *newest) {
    struct link *link, *oldest = NULL;
    size_t count = 0;
    GHashTableIter all;
    for (g_hash_table_iter_init(&all, links->by_id);
         g_hash_table_iter_next(&all, NULL, (void **)&link);) {
        if (link->state != LINK_OPEN || link->relaying != newest->relaying ||
            !public_key_equal(&link->key, &newest->key))
            continue;
        count++;
        if (!oldest || link->id < oldest->id)
            oldest = link;
    }
    if (oldest && count >= (newest->relaying ? RELAYING_LINKS_PER_PEER_MAX : LINKS_PER_PEER_MAX))
        link_abort(oldest);
}

/* Reads on into `buffer`, and returns whether it is full. */
static bool fill(struct link *link, uint8_t *buffer, size_t size) {
    link->filled += tls_stream_read(link->stream, buffer + link->filled, size - link->filled);
    if (link->filled < size)
        return false;
    link->filled = 0;
    return true;
}

static void link_open(struct link *link) {
    struct links *links = link->links;
    g_assert(link->state == LINK_GREETING && !link->opened);
    make_room_for(links, link);
    link_listener_end_handshake(links->listener, link);
    alarm_stop(&link->end);
    link->state = LINK_OPEN;
    link->opened = true;
    if (link->relaying) {
        alarm_set(&link->end, RELAYING_SILENCE_US);
        links->relaying->opened(links->relaying_context, link->id);
        return;
    }
    links->counters.open++;
    links->counters.opened++;
    links->events->opened(links->context, link->id, &link->key);
}

static uint8_t channel_of(const uint8_t header[static HEADER_BYTES]) {
    return header[0];
}

static size_t size_of(const uint8_t header[static HEADER_BYTES]) {
    return (size_t)header[1] << 16 | header[2] << 8 | header[3];
}

static void write_header(struct evbuffer *output, uint8_t channel, size_t size) {
    uint8_t bytes[HEADER_BYTES] = {channel, size >> 16, size >> 8, size};
    evbuffer_add(output, bytes, sizeof bytes);
}

static struct bytes revocation_for(const struct link *link) {
    const struct links *links = link->links;
    return links->exchange ? links->exchange->statement_for(links->exchange_context, &link->met)
                           : (struct bytes){0};
}

static void send_revocation(struct link *link, struct bytes statement) {
    write_header(tls_stream_output(link->stream), CHANNEL_REVOCATION, statement.size);
    if (statement.size > 0)
        evbuffer_add(tls_stream_output(link->stream), statement.data, statement.size);
}

static void take_revocation(struct link *link) {
    const struct links *links = link->links;
    g_autofree uint8_t *body = g_steal_pointer(&link->body);
    if (channel_of(link->header) != CHANNEL_REVOCATION)
        return; /* The hello that follows a proof. */
    if (link->state == LINK_MISMATCHED)
        link_close_gracefully(link);
    if (links->exchange && size_of(link->header) > 0)
        links->exchange->take(links->exchange_context, (struct bytes){body, size_of(link->header)});
}

static void check_proof(struct link *link) {
    uint8_t expected[PROOF_BYTES];
    bool same = tls_membership_proof(tls_stream_ssl(link->stream), link->links->secret,
                                     !link->dialled, expected) &&
                sodium_memcmp(link->proof, expected, sizeof expected) == 0;
    if (same && !link->only_compares) {
        link->state = LINK_GREETING;
    } else if (!same && link->links->exchange) {
        link->state = LINK_MISMATCHED;
        send_revocation(link, revocation_for(link));
    } else {
        link_abort(link);
    }
}

static void write_relay_message(struct evbuffer *output, struct relay_message *message) {
    uint8_t buffer[RELAY_MESSAGE_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    relay_message_wire(&wire, message);
    write_header(output, CHANNEL_RELAYING, wire.used);
    evbuffer_add(output, buffer, wire.used);
}

static bool has_met_relay(const struct link *link) {
    return !public_key_equal(&link->met, &link->key);
}

static void hello_wire(struct wire *wire, char features[static PROTOCOL_FEATURES_SIZE],
                       bool *relaying) {
    wire_text(wire, features, PROTOCOL_FEATURES_SIZE);
    if (wire_has_more(wire))
        wire_bool(wire, relaying);
    wire_skip_rest(wire);
}

static void send_hello(struct link *link) {
    const struct protocol *protocol = &link->links->protocol;
    char features[PROTOCOL_FEATURES_SIZE];
    uint8_t hello[HELLO_BYTES_MAX];
    struct wire wire = wire_writer(hello, sizeof hello);
    text_assign(features, sizeof features, protocol->features);
    hello_wire(&wire, features, &(bool){link->relaying || has_met_relay(link)});
    write_header(tls_stream_output(link->stream), protocol->number, wire.used);
    evbuffer_add(tls_stream_output(link->stream), hello, wire.used);
}

static void reject_malformed(struct link *link) {
    link->links->counters.broke_protocol++;
    link_abort(link);
}

/* Makes room for the frame's body, unless the header ends the link. */
static void take_header(struct link *link) {
    struct links *links = link->links;
    uint8_t channel = channel_of(link->header);
    size_t size = size_of(link->header);
    bool is_hello = link->state == LINK_GREETING;
    bool is_skipped_hello = link->state == LINK_MISMATCHED && channel != CHANNEL_REVOCATION;
    if (is_hello && channel != links->protocol.number) {
        link_close_gracefully(link); /* Not an abort: the other end has to get this end's hello. */
        links->events->incompatible(links->context, &link->met, channel);
    } else if (size > (is_hello || is_skipped_hello ? HELLO_BYTES_MAX : frame_bytes_max(channel))) {
        reject_malformed(link);
    } else {
        link->body = g_malloc(MAX(size, 1));
    }
}

static void take_hello(struct link *link) {
    g_autofree uint8_t *hello = g_steal_pointer(&link->body);
    char features[PROTOCOL_FEATURES_SIZE];
    struct wire wire = wire_reader((struct bytes){hello, size_of(link->header)});
    bool relaying = false;
    hello_wire(&wire, features, &relaying);
    g_free(link->features);
    link->features = g_strdup(features);
    if (!link->dialled)
        link->relaying = relaying;
    if (!wire_complete(&wire)) {
        reject_malformed(link);
    } else if ((link->relaying || has_met_relay(link)) &&
               (!link->links->relaying || !features_include(features, FEATURE_RELAY))) {
        link_abort(link);
    } else if (has_met_relay(link)) {
        link->state = LINK_ASKING_RELAY;
        write_relay_message(tls_stream_output(link->stream),
                            &(struct relay_message){
                                .type = RELAY_CONNECT, .key = link->key, .address = link->onward});
    } else {
        link_open(link);
    }
}

static void restart_behind_relay(struct link *link) {
    link->next_socket = tls_stream_detach(link->stream);
    link->relays++;
    link->onward = (struct address){0};
    link->state = link->next_socket >= 0 ? LINK_RESTARTING : LINK_CLOSING;
    alarm_ring_soon(&link->end);
}

static void take_relay_message(struct link *link) {
    struct links *links = link->links;
    g_autofree uint8_t *body = g_steal_pointer(&link->body);
    struct wire wire = wire_reader((struct bytes){body, size_of(link->header)});
    struct relay_message message = {.type = RELAY_MESSAGE_TYPE_COUNT};
    if (channel_of(link->header) != CHANNEL_RELAYING) {
        links->counters.unknown_frames++;
        return;
    }
    relay_message_wire(&wire, &message);
    if (!wire_complete(&wire)) {
        reject_malformed(link);
    } else if (link->state == LINK_OPEN) {
        alarm_set(&link->end, RELAYING_SILENCE_US);
        links->relaying->message(links->relaying_context, link->id, &message);
    } else if (message.type == RELAY_RESTARTED) {
        restart_behind_relay(link);
    }
}

static void free_body(const void *body, size_t size, void *unused) {
    (void)size, (void)unused;
    g_free((void *)body);
}

static void meter_frame(const struct link *link, size_t size) {
    enum { METERED_BYTES_MIN = 16 << 10 };
    if (size >= METERED_BYTES_MIN)
        link_meter_watch(link->links->meter, tls_stream_socket(link->stream));
}

static void take_frame(struct link *link) {
    struct links *links = link->links;
    uint8_t channel = channel_of(link->header);
    size_t size = size_of(link->header);
    meter_frame(link, size);
    if (size > 0)
        evbuffer_add_reference(links->frame, g_steal_pointer(&link->body), size, free_body, NULL);
    g_clear_pointer(&link->body, g_free);
    if (channel >= CHANNEL_COUNT)
        links->counters.unknown_frames++;
    else if (!links->events->frame(links->context, link->id, channel, links->frame))
        reject_malformed(link);
    evbuffer_drain(links->frame, size);
}

static void on_readable(void *owner) {
    struct link *link = owner;
    if (link->state == LINK_PROVING && fill(link, link->proof, sizeof link->proof))
        check_proof(link);
    while (link->state == LINK_GREETING || link->state == LINK_ASKING_RELAY ||
           link->state == LINK_OPEN || link->state == LINK_MISMATCHED) {
        if (!link->body && fill(link, link->header, sizeof link->header))
            take_header(link);
        if (!link->body || !fill(link, link->body, size_of(link->header)))
            return;
        if (link->state == LINK_GREETING)
            take_hello(link);
        else if (link->state == LINK_MISMATCHED || channel_of(link->header) == CHANNEL_REVOCATION)
            take_revocation(link);
        else if (link->relaying || link->state == LINK_ASKING_RELAY)
            take_relay_message(link);
        else
            take_frame(link);
    }
}

static void on_written(void *owner) {
    const struct link *link = owner;
    if (link->state == LINK_OPEN && !link->relaying &&
        tls_stream_queued(link->stream) <= FILES_QUEUE_BYTES)
        link->links->events->drained(link->links->context, link->id);
}

static bool send_proof(struct link *link) {
    SSL *ssl = tls_stream_ssl(link->stream);
    uint8_t proof[PROOF_BYTES];
    if (!tls_peer_key(ssl, &link->met) ||
        !tls_membership_proof(ssl, link->links->secret, link->dialled, proof))
        return false;
    if (!link->dialled || link->any_key)
        link->key = link->met;
    if (has_met_relay(link) && (!link->links->relaying || link->relays == RELAYS_PER_LINK_MAX))
        return false;
    if (link->dialled)
        alarm_set(&link->end, HANDSHAKE_US);
    link->may_detour = false;
    link->state = LINK_PROVING;
    evbuffer_add(tls_stream_output(link->stream), proof, sizeof proof);
    if (!link->only_compares)
        send_hello(link);
    return true;
}

static void on_connected(void *owner) {
    if (!send_proof(owner))
        link_abort(owner);
}

static void on_broken(void *owner) {
    link_abort(owner);
}

static const struct tls_stream_events stream_events = {on_connected, on_readable, on_written,
                                                       on_broken};

/* Takes `fd`. If that is -1, the link soon closes. */
static void start_handshake(struct link *link, int fd) {
    struct links *links = link->links;
    g_clear_pointer(&link->stream, tls_stream_free);
    if (fd < 0) {
        link_abort(link);
        return;
    }
    link_socket_tune(fd);
    link->state = LINK_HANDSHAKING;
    link->stream = tls_stream_new(links->base, links->tls, fd, link->dialled, &stream_events, link);
    link->connecting = link->dialled && !link->may_detour;
    alarm_set(&link->end, link->may_detour   ? DETOUR_AFTER_US
                          : link->connecting ? LINK_CONNECT_US
                                             : HANDSHAKE_US);
}

static int start_connecting(const struct link *link, const struct address *address) {
    int fd = link_socket_connect(address);
    if (fd < 0 && !link->relaying && !link->may_detour && !link->only_compares) {
        const char *cause = g_strerror(errno);
        log_fault("cannot dial %s: %s", address_to_text(address, (char[ADDRESS_TEXT_SIZE]){0}),
                  cause);
    }
    return fd;
}

static void on_link_alarm(void *owner) {
    struct link *link = owner;
    const struct links *links = link->links;
    if (link->state == LINK_RESTARTING) {
        int fd = link->next_socket;
        link->next_socket = -1;
        start_handshake(link, fd);
    } else if (link->state == LINK_HANDSHAKING && link->connecting &&
               link_socket_is_connected(tls_stream_socket(link->stream))) {
        link->connecting = false;
        alarm_set(&link->end, HANDSHAKE_US - LINK_CONNECT_US);
    } else if (link->may_detour && !link->hung_up && links->capacity > 0 &&
               links->detour.address.port != 0) {
        link->may_detour = false;
        start_handshake(link, start_connecting(link, &links->detour.address));
    } else {
        link_close(link);
    }
}

static struct link *link_new(struct links *links) {
    struct link *link = g_new(struct link, 1);
    *link = (struct link){.id = links->next_id++, .links = links, .next_socket = -1};
    g_hash_table_insert(links->by_id, &link->id, link);
    alarm_init(&link->end, links->base, on_link_alarm, link);
    return link;
}

static bool has_room_for_link(const struct links *links) {
    bool has_room = links_count(links) < links->capacity;
    if (!has_room && links->capacity > 0)
        log_fault("cannot open another link: this peer has its most, %u, which is at most half of "
                  "`ulimit -n`",
                  links->capacity);
    return has_room;
}

enum dial_purpose { DIAL_TO_TRADE, DIAL_TO_RELAY, DIAL_TO_COMPARE };

static link_id dial(struct links *links, const struct public_key *key,
                    const struct address *address, enum dial_purpose purpose) {
    bool has_detour = links->detour.address.port != 0 && key;
    if (has_detour && public_key_equal(key, &links->detour.key))
        address = &links->detour.address;
    bool possible = address->port != 0 && has_room_for_link(links);
    struct link *link = link_new(links);
    link->dialled = true;
    link->relaying = purpose == DIAL_TO_RELAY;
    link->only_compares = purpose == DIAL_TO_COMPARE;
    link->any_key = !key;
    link->key = key ? *key : link->key;
    link->may_detour = possible && has_detour && !address_equal(address, &links->detour.address);
    link->onward = link->may_detour ? *address : link->onward;
    start_handshake(link, possible ? start_connecting(link, address) : -1);
    return link->id;
}

link_id links_dial(struct links *links, const struct public_key *key,
                   const struct address *address) {
    return dial(links, key, address, DIAL_TO_TRADE);
}

link_id links_dial_for_relaying(struct links *links, const struct public_key *key,
                                const struct address *address) {
    return dial(links, key, address, DIAL_TO_RELAY);
}

void links_compare_secrets(struct links *links, const struct public_key *key,
                           const struct address *address) {
    dial(links, key, address, DIAL_TO_COMPARE);
}

static void *start_accepted(void *owner, int fd) {
    struct links *links = owner;
    if (!has_room_for_link(links)) {
        links->counters.refused++;
        close(fd);
        return NULL;
    }
    struct link *link = link_new(links);
    start_handshake(link, fd);
    return link;
}

static const struct link_listener_events listener_events = {start_accepted, on_broken};

void links_accept(struct links *links, int socket) {
    link_listener_offer(links->listener, socket);
}

struct links *links_new(struct event_base *base, int tcp, const struct identity *identity,
                        const uint8_t secret[static MARKET_SECRET_BYTES], uint32_t capacity,
                        const struct link_events *events, void *context, GError **error) {
    SSL_CTX *tls = tls_context_new(identity, error);
    if (!tls)
        return NULL;
    struct links *links = g_new(struct links, 1);
    *links = (struct links){
        .base = base,
        .tls = tls,
        .protocol = protocol_own(),
        .secret = secret,
        .events = events,
        .context = context,
        .by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, link_free),
        .next_id = LINK_FIRST,
        .capacity = capacity,
        .frame = evbuffer_new(),
        .listener = link_listener_new(base, tcp, &listener_events, links),
    };
    return links;
}

void links_free(struct links *links) {
    if (!links)
        return;
    link_listener_free(links->listener);
    g_hash_table_unref(links->by_id);
    evbuffer_free(links->frame);
    SSL_CTX_free(links->tls);
    g_free(links);
}

/* Queues the header, and returns the buffer that the frame's bytes go to; or NULL. */
static struct evbuffer *start_frame(struct links *links, link_id id, enum channel channel,
                                    size_t size) {
    struct link *link = find_open(links, id);
    if (!link)
        return NULL;
    meter_frame(link, size);
    struct evbuffer *output = tls_stream_output(link->stream);
    if (tls_stream_queued(link->stream) > LINK_QUEUE_BYTES_MAX) {
        link_abort(link);
        return NULL;
    }
    g_assert(size <= frame_bytes_max(channel));
    write_header(output, channel, size);
    return output;
}

bool links_send(struct links *links, link_id link, enum channel channel, struct bytes frame) {
    struct evbuffer *output = start_frame(links, link, channel, frame.size);
    return output && evbuffer_add(output, frame.data, frame.size) == 0;
}

bool links_send_buffer(struct links *links, link_id link, enum channel channel,
                       struct evbuffer *frame) {
    struct evbuffer *output = start_frame(links, link, channel, evbuffer_get_length(frame));
    return output && evbuffer_add_buffer(output, frame) == 0;
}

void links_send_relay_message(struct links *links, link_id link, struct relay_message *message) {
    struct link *found = find_open(links, link);
    if (found && tls_stream_queued(found->stream) > LINK_QUEUE_BYTES_MAX)
        link_abort(found);
    else if (found)
        write_relay_message(tls_stream_output(found->stream), message);
}

int links_take_socket(struct links *links, link_id link) {
    struct link *found = find_open(links, link);
    if (!found)
        return -1;
    link_abort(found);
    return tls_stream_detach(found->stream);
}

void links_enable_relaying(struct links *links, const struct relaying_events *events,
                           void *context) {
    links->relaying = events;
    links->relaying_context = context;
}

void links_set_detour(struct links *links, const struct contact *relay) {
    links->detour = relay ? *relay : (struct contact){0};
}

void links_hang_up(struct links *links, link_id link) {
    struct link *found = g_hash_table_lookup(links->by_id, &link);
    if (!found)
        return;
    found->hung_up = true;
    link_close_gracefully(found);
}

void links_close_all(struct links *links) {
    struct link *link;
    GHashTableIter all;
    for (g_hash_table_iter_init(&all, links->by_id);
         g_hash_table_iter_next(&all, NULL, (void **)&link);)
        link_close_gracefully(link);
}

void links_exchange_revocations(struct links *links, const struct revocation_exchange *exchange,
                                void *context) {
    links->exchange = exchange;
    links->exchange_context = context;
}

void links_rekey(struct links *links) {
    struct link *link;
    GHashTableIter all;
    for (g_hash_table_iter_init(&all, links->by_id);
         g_hash_table_iter_next(&all, NULL, (void **)&link);) {
        struct bytes statement =
            link->state == LINK_OPEN ? revocation_for(link) : (struct bytes){0};
        if (statement.size > 0)
            send_revocation(link, statement);
        else
            link_close_gracefully(link);
    }
}

void links_shut_down(struct links *links) {
    links->capacity = 0;
    links_close_all(links);
}

struct link_addresses links_addresses(const struct links *links, link_id link) {
    const struct link *found = find_open(links, link);
    return link_socket_addresses(found ? tls_stream_socket(found->stream) : -1);
}

uint32_t links_capacity(const struct links *links) {
    return links->capacity;
}

void links_set_meter(struct links *links, struct link_meter *meter) {
    links->meter = meter;
}

size_t links_queued(const struct links *links, link_id link) {
    struct link *found = find_open(links, link);
    return found ? tls_stream_queued(found->stream) : 0;
}

const struct public_key *links_key(const struct links *links, link_id link) {
    struct link *found = find_open(links, link);
    return found ? &found->key : NULL;
}

bool links_has_feature(const struct links *links, link_id link, const char *feature) {
    struct link *found = find_open(links, link);
    return found && features_include(found->features, feature);
}

static gboolean leads_to(void *id, void *item, void *key) {
    (void)id;
    const struct link *link = item;
    return link->state == LINK_OPEN && !link->relaying && public_key_equal(&link->key, key);
}

link_id links_find(const struct links *links, const struct public_key *key) {
    const struct link *link = g_hash_table_find(links->by_id, leads_to, (void *)key);
    return link ? link->id : LINK_NONE;
}

size_t links_count(const struct links *links) {
    return g_hash_table_size(links->by_id);
}

const struct link_counters *links_counters(const struct links *links) {
    return &links->counters;
}
