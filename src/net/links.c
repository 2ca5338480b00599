#include "net/links.h"

#include "base/protocol.h"
#include "files/files.h"
#include "net/address.h"
#include "net/tls.h"
#include "net/tls_stream.h"
#include "util/alarm.h"
#include "util/log.h"

#include <event2/buffer.h>
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <unistd.h>

enum { HEADER_BYTES = 4, HELLO_BYTES_MAX = 4096, UNSENT_BYTES = 256 * 1024, SILENCE_S = 60 };
#define HANDSHAKE_US (15 * SECOND_US)
#define LINGER_US (10 * SECOND_US)
#define ACCEPT_PAUSE_US (50 * MILLISECOND_US)
/* When there is no room for another handshake, one that has taken this long is dropped. */
#define HANDSHAKE_SLOW_US (2 * SECOND_US)

static size_t frame_bytes_max(uint8_t channel) {
    return channel == CHANNEL_MARKET ? MESSAGE_BYTES_MAX : FILES_FRAME_BYTES_MAX;
}

enum link_state { LINK_HANDSHAKING, LINK_PROVING, LINK_GREETING, LINK_OPEN, LINK_CLOSING };

struct link {
    link_id id;
    struct links *links;
    struct tls_stream *stream; /* NULL if there was no socket. */
    struct alarm end;          /* Closes it. */
    enum link_state state;
    struct public_key key;
    char *features; /* The other end's, once the link has opened. */
    bool dialled, opened, hung_up;
    int64_t accepted_us;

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

    struct evconnlistener *listener;
    struct alarm resume;
    GQueue unopened;    /* Accepted and not yet open, oldest first. */
    int64_t allowed_us; /* Limits the rate of handshakes: each moves it further past the clock. */
};

static struct link *find_open(const struct links *links, link_id id) {
    struct link *link = g_hash_table_lookup(links->by_id, &id);
    return link && link->state == LINK_OPEN ? link : NULL;
}

static void link_free(void *item) {
    struct link *link = item;
    alarm_clear(&link->end);
    tls_stream_free(link->stream);
    g_free(link->body);
    g_free(link->features);
    g_free(link);
}

static void link_close(void *owner) {
    struct link *link = owner;
    struct links *links = link->links;
    g_hash_table_steal(links->by_id, &link->id);
    g_assert(links->counters.open >= link->opened);
    links->counters.open -= link->opened;
    links->counters.refused += g_queue_remove(&links->unopened, link);
    if (link->dialled || link->opened)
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
    if (link->state == LINK_OPEN || link->state == LINK_GREETING) {
        link->state = LINK_CLOSING;
        alarm_set(&link->end, LINGER_US);
        tls_stream_finish(link->stream);
    } else if (link->state != LINK_CLOSING) {
        link_abort(link);
    }
}

/* A peer that restarts or moves leaves dead links behind, so its oldest is closed. */
static void limit_links_of(struct links *links, const struct public_key *key) {
    struct link *link, *oldest = NULL;
    size_t count = 0;
    GHashTableIter all;
    for (g_hash_table_iter_init(&all, links->by_id);
         g_hash_table_iter_next(&all, NULL, (void **)&link);) {
        if (link->state != LINK_OPEN || !public_key_equal(&link->key, key))
            continue;
        count++;
        if (!oldest || link->id < oldest->id)
            oldest = link;
    }
    if (oldest && count >= LINKS_PER_PEER_MAX)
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

static void check_proof(struct link *link) {
    uint8_t expected[PROOF_BYTES];
    if (!tls_membership_proof(tls_stream_ssl(link->stream), link->links->secret, !link->dialled,
                              expected) ||
        sodium_memcmp(link->proof, expected, sizeof expected) != 0) {
        link_abort(link);
        return;
    }
    link->state = LINK_GREETING;
}

static void link_open(struct link *link) {
    struct links *links = link->links;
    g_assert(link->state == LINK_GREETING && !link->opened);
    limit_links_of(links, &link->key);
    g_queue_remove(&links->unopened, link);
    alarm_stop(&link->end);
    link->state = LINK_OPEN;
    link->opened = true;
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

static void hello_wire(struct wire *wire, char features[static PROTOCOL_FEATURES_SIZE]) {
    wire_text(wire, features, PROTOCOL_FEATURES_SIZE);
    wire_skip_rest(wire);
}

static void send_hello(struct link *link) {
    const struct protocol *protocol = &link->links->protocol;
    char features[PROTOCOL_FEATURES_SIZE];
    uint8_t hello[HELLO_BYTES_MAX];
    struct wire wire = wire_writer(hello, sizeof hello);
    text_assign(features, sizeof features, protocol->features);
    hello_wire(&wire, features);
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
    if (is_hello && channel != links->protocol.number) {
        link_close_gracefully(link); /* Not an abort: the other end has to get this end's hello. */
        links->events->incompatible(links->context, &link->key, channel);
    } else if (size > (is_hello ? HELLO_BYTES_MAX : frame_bytes_max(channel))) {
        reject_malformed(link);
    } else {
        link->body = g_malloc(MAX(size, 1));
    }
}

static void take_hello(struct link *link) {
    g_autofree uint8_t *hello = g_steal_pointer(&link->body);
    char features[PROTOCOL_FEATURES_SIZE];
    struct wire wire = wire_reader((struct bytes){hello, size_of(link->header)});
    hello_wire(&wire, features);
    link->features = g_strdup(features);
    if (wire_complete(&wire))
        link_open(link);
    else
        reject_malformed(link);
}

static void free_body(const void *body, size_t size, void *unused) {
    (void)size, (void)unused;
    g_free((void *)body);
}

static void take_frame(struct link *link) {
    struct links *links = link->links;
    uint8_t channel = channel_of(link->header);
    size_t size = size_of(link->header);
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
    while (link->state == LINK_GREETING || link->state == LINK_OPEN) {
        if (!link->body && fill(link, link->header, sizeof link->header))
            take_header(link);
        if (!link->body || !fill(link, link->body, size_of(link->header)))
            return;
        (link->state == LINK_OPEN ? take_frame : take_hello)(link);
    }
}

static void on_written(void *owner) {
    const struct link *link = owner;
    if (link->state == LINK_OPEN && tls_stream_queued(link->stream) <= FILES_QUEUE_BYTES)
        link->links->events->drained(link->links->context, link->id);
}

static bool send_proof(struct link *link) {
    SSL *ssl = tls_stream_ssl(link->stream);
    struct public_key key;
    uint8_t proof[PROOF_BYTES];
    if (!tls_peer_key(ssl, &key) || (link->dialled && !public_key_equal(&key, &link->key)) ||
        !tls_membership_proof(ssl, link->links->secret, link->dialled, proof))
        return false;
    link->key = key;
    link->state = LINK_PROVING;
    evbuffer_add(tls_stream_output(link->stream), proof, sizeof proof);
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

static void tune_socket(int fd) {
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

/* Takes `fd`. If that is -1, the link soon closes. */
static struct link *link_new(struct links *links, int fd, bool dialled) {
    struct link *link = g_new(struct link, 1);
    *link = (struct link){.id = links->next_id++, .links = links, .dialled = dialled};
    g_hash_table_insert(links->by_id, &link->id, link);
    alarm_init(&link->end, links->base, link_close, link);
    if (fd < 0) {
        link_abort(link);
        return link;
    }
    tune_socket(fd);
    link->stream = tls_stream_new(links->base, links->tls, fd, dialled, &stream_events, link);
    alarm_set(&link->end, HANDSHAKE_US);
    return link;
}

static int start_connecting(const struct address *address) {
    union socket_address name;
    int family = address_family(address);
    socklen_t size = address_to_socket(address, family, &name);
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && (connect(fd, &name.any, size) == 0 || errno == EINPROGRESS))
        return fd;
    const char *cause = g_strerror(errno);
    char text[ADDRESS_TEXT_SIZE];
    address_to_text(address, text);
    log_fault("cannot dial %s: %s", text, cause);
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool has_room_for_link(const struct links *links) {
    bool has_room = links_count(links) < links->capacity;
    if (!has_room && links->capacity > 0)
        log_fault("cannot open another link: this peer has its most, %u, which is at most half of "
                  "`ulimit -n`",
                  links->capacity);
    return has_room;
}

link_id links_dial(struct links *links, const struct public_key *key,
                   const struct address *address) {
    bool possible = address->port != 0 && has_room_for_link(links);
    struct link *link = link_new(links, possible ? start_connecting(address) : -1, true);
    link->key = *key;
    return link->id;
}

static bool may_accept(const struct links *links, int64_t now_us) {
    return links->allowed_us <= now_us + SECOND_US / 2 &&
           links->unopened.length < HANDSHAKES_AT_ONCE_MAX;
}

/* Callers wait in the kernel's backlog meanwhile, so a burst is slowed and not refused. */
static void pause_accepting(struct evconnlistener *listener, void *owner) {
    struct links *links = owner;
    evconnlistener_disable(listener);
    alarm_set(&links->resume, ACCEPT_PAUSE_US);
}

static void on_accept_failed(struct evconnlistener *listener, void *owner) {
    log_fault("cannot accept a link: %s", g_strerror(errno));
    pause_accepting(listener, owner);
}

static void resume_accepting(void *owner) {
    struct links *links = owner;
    int64_t now_us = g_get_monotonic_time();
    for (GList *item = links->unopened.head; item; item = item->next) {
        struct link *link = item->data;
        if (links->unopened.length >= HANDSHAKES_AT_ONCE_MAX &&
            now_us - link->accepted_us > HANDSHAKE_SLOW_US)
            link_abort(link);
    }
    if (may_accept(links, now_us))
        evconnlistener_enable(links->listener);
    else
        alarm_set(&links->resume, ACCEPT_PAUSE_US);
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *from,
                        int from_size, void *owner) {
    (void)from, (void)from_size;
    struct links *links = owner;
    int64_t now_us = g_get_monotonic_time();
    links->allowed_us = MAX(links->allowed_us, now_us) + SECOND_US / HANDSHAKES_PER_SECOND_MAX;
    if (has_room_for_link(links)) {
        struct link *link = link_new(links, fd, false);
        link->accepted_us = now_us;
        g_queue_push_tail(&links->unopened, link);
    } else {
        links->counters.refused++;
        close(fd);
    }
    if (!may_accept(links, now_us))
        pause_accepting(listener, links);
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
        .listener = evconnlistener_new(base, on_accepted, links, LEV_OPT_CLOSE_ON_EXEC, 0, tcp),
    };
    evconnlistener_set_error_cb(links->listener, on_accept_failed);
    alarm_init(&links->resume, base, resume_accepting, links);
    return links;
}

void links_free(struct links *links) {
    if (!links)
        return;
    evconnlistener_free(links->listener);
    alarm_clear(&links->resume);
    g_queue_clear(&links->unopened);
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

void links_shut_down(struct links *links) {
    links->capacity = 0;
    links_close_all(links);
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
    return link->state == LINK_OPEN && public_key_equal(&link->key, key);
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
