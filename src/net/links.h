/* TLS connections between members of one market, each carrying frames of two channels.
 *
 * A frame is a channel's number, a 24-bit big-endian length and that many bytes. Before the first,
 * each end sends its proof of membership and a hello. The hello is laid out as a frame with the
 * protocol number in place of the channel, and lists the sender's features. Frames of an unknown
 * channel are skipped. No function here calls back before it returns.
 *
 * A dial that meets another member than the one meant asks that member to relay. If it agrees, the
 * two ends start a new handshake on the same connection, which the relay cannot read. A link that
 * only serves relaying says so in its hello, and has events of its own. */
#pragma once

#include "home/identity.h"
#include "home/membership.h"
#include "market/driver.h"
#include "net/link_socket.h"
#include "net/relay_message.h"

struct evbuffer;
struct event_base;
struct link_meter;
struct links;

enum channel { CHANNEL_MARKET, CHANNEL_FILES, CHANNEL_COUNT };

/* A dial fails if it has no TCP connection by then. That is time for three attempts. */
#define LINK_CONNECT_US (4 * SECOND_US)
/* A link that serves relaying is closed when nothing has come for this long. */
#define RELAYING_SILENCE_US (30 * SECOND_US)

enum {
    LINKS_PER_PEER_MAX = 8,
    RELAYING_LINKS_PER_PEER_MAX = 256,
    LINK_QUEUE_BYTES_MAX = 32 << 20, /* A peer that lets more pile up unread is dropped. */
};

struct link_events {
    void (*opened)(void *context, link_id link, const struct public_key *key);
    /* `frame` may be drained. Returning false closes the link. */
    bool (*frame)(void *context, link_id link, enum channel channel, struct evbuffer *frame);
    /* The queue has fallen to FILES_QUEUE_BYTES or less. */
    void (*drained)(void *context, link_id link);
    /* For every link that was dialled or opened. `hung_up` tells that this end asked for it. */
    void (*closed)(void *context, link_id link, const struct public_key *key, bool hung_up);
    /* The other end is a member that speaks another protocol. The link never opens. */
    void (*incompatible)(void *context, const struct public_key *key, uint8_t protocol);
};

struct relaying_events {
    void (*opened)(void *context, link_id link);
    void (*message)(void *context, link_id link, const struct relay_message *message);
    void (*closed)(void *context, link_id link, const struct public_key *key);
};

/* How the statements of home/revocation.h travel. Each goes only to a key that TLS has proved. */
struct revocation_exchange {
    /* Empty unless a revocation has brought the present secret, and lets that peer stay. */
    struct bytes (*statement_for)(void *context, const struct public_key *key);
    /* Anyone may have sent it, also an outsider. It may call links_rekey. */
    void (*take)(void *context, struct bytes statement);
};

struct link_counters {
    uint64_t open, opened, refused, broke_protocol, unknown_frames;
};

/* Accepts on the listening socket `tcp`, and holds up to `capacity` links. `tcp`, `secret` and
 * `events` are borrowed. */
struct links *links_new(struct event_base *base, int tcp, const struct identity *identity,
                        const uint8_t secret[static MARKET_SECRET_BYTES], uint32_t capacity,
                        const struct link_events *events, void *context, GError **error);
void links_free(struct links *links); /* Accepts NULL. */

link_id links_dial(struct links *links, const struct public_key *key,
                   const struct address *address);
/* Each queues a frame for the loop's next write, or returns false if the link is not open. */
bool links_send(struct links *links, link_id link, enum channel channel, struct bytes frame);
bool links_send_buffer(struct links *links, link_id link, enum channel channel,
                       struct evbuffer *frame);
/* Delivers what is queued, then closes. */
void links_hang_up(struct links *links, link_id link);
/* The same for every link, except that `closed` reports them as broken. */
void links_close_all(struct links *links);
/* As links_close_all, and no new link is accepted or dialled. */
void links_shut_down(struct links *links);

/* From now on, two ends whose secrets differ give each other their revocations before they close.
 * `exchange` is borrowed. */
void links_exchange_revocations(struct links *links, const struct revocation_exchange *exchange,
                                void *context);
/* Dials only for that exchange. The link never opens, and has no events. */
void links_compare_secrets(struct links *links, const struct public_key *key,
                           const struct address *address);
/* The secret has changed. An open link to a peer that stays is sent the revocation, and goes on.
 * Every other is closed as by links_close_all. */
void links_rekey(struct links *links);

/* Relaying, of which there is none until this is called. `events` is borrowed. */
void links_enable_relaying(struct links *links, const struct relaying_events *events,
                           void *context);
/* From now on a dial that fails, or is slow to connect, goes through `relay`. NULL ends that. */
void links_set_detour(struct links *links, const struct contact *relay);
/* With a NULL `key`, any member will do. */
link_id links_dial_for_relaying(struct links *links, const struct public_key *key,
                                const struct address *address);
void links_send_relay_message(struct links *links, link_id link, struct relay_message *message);
/* Ends an open link but not its connection. Returns the socket, or -1. */
int links_take_socket(struct links *links, link_id link);
/* Takes `socket` as if it had just been accepted. Accepts -1. */
void links_accept(struct links *links, int socket);

/* Borrows the meter, and has it watch each link that carries a large frame. NULL removes it. */
void links_set_meter(struct links *links, struct link_meter *meter);

struct link_addresses links_addresses(const struct links *links,
                                      link_id link); /* Zero unless open. */
uint32_t links_capacity(const struct links *links);
size_t links_queued(const struct links *links, link_id link);
const struct public_key *links_key(const struct links *links, link_id link); /* NULL unless open. */
/* Whether the link is open and its other end has announced the feature (base/protocol.h). */
bool links_has_feature(const struct links *links, link_id link, const char *feature);
link_id links_find(const struct links *links, const struct public_key *key); /* An open one. */
/* Those being set up or closed too. */
size_t links_count(const struct links *links);
const struct link_counters *links_counters(const struct links *links);
