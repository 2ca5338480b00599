/* The DHT's messages, as they are inside the envelope. docs/discovery.md gives the layouts. */
#pragma once

#include "dht/types.h"

/* Each request is followed by its reply. The rest are never answered. */
enum datagram_type {
    DATAGRAM_PING,
    DATAGRAM_PONG,
    DATAGRAM_FIND_NODE,
    DATAGRAM_NODES,
    DATAGRAM_STORE,
    DATAGRAM_STORED,
    DATAGRAM_FIND_VALUE,
    DATAGRAM_VALUES,
    DATAGRAM_SEARCH,
    DATAGRAM_SEARCH_REPLY,
    DATAGRAM_WAKE,
    DATAGRAM_MOVED,
    DATAGRAM_PROBE,
    DATAGRAM_NOTE,
    DATAGRAM_TYPE_COUNT,
};

enum {
    DATAGRAM_ATTEMPT_AT = 2, /* The byte that a retransmission changes. */
    REFERRAL_BYTES = PUBLIC_KEY_BYTES + 18,
    PAGE_BYTES_MAX = DHT_MESSAGE_BYTES_MAX - 66,         /* The room for records in a VALUES. */
    SEARCH_REPLY_BYTES_MAX = DHT_MESSAGE_BYTES_MAX - 42, /* For referrals and records together. */
    /* A SEARCH always has this many, which pads it to over a quarter of the longest answer. */
    SEARCH_DIGESTS = 26,
    RANK_LIMIT_ALL = RANK_WITHDRAWN + 1,
};

/* A position in one holder's order of a key's records. Zeroed, it is before the first. */
struct record_cursor {
    uint8_t rank;
    uint64_t created, name;
};

struct datagram {
    enum datagram_type type;
    enum dht_reach reach;    /* The sender's. */
    uint64_t id;             /* A reply repeats this and `attempt`. */
    uint64_t token;          /* In a reply, and shown in FIND_VALUE to prove the source address. */
    struct address observed; /* In a reply: where the request came from. */
    uint8_t attempt;
    uint8_t closer; /* STORED, VALUES: how many peers the sender knows nearer the key. */
    struct id key;
    struct bytes payload; /* Padding, digests, referrals, or a note. */
    struct bytes page;    /* VALUES, SEARCH_REPLY: records. */
    union {
        bool probe; /* PING: also send a PROBE. */
        bool joins; /* FIND_NODE: the sender has just started, so it holds nothing. */
        struct {
            uint32_t wake; /* How many watchers to wake. */
            bool keenest_first;
            struct record record;
        } store; /* And WAKE. */
        struct {
            bool kept;
            uint32_t woken, waiting; /* Watchers that want the record. */
        } stored;
        struct {
            uint32_t rank_limit; /* Only records of a lower rank are wanted. */
            struct demands demands_max;
            int64_t watch_us; /* 0 leaves no watch. */
            struct record_cursor after;
        } find;
        uint64_t salt; /* SEARCH: of its digests. */
        struct {
            /* Whether the token was right. If not, the reply has only a new token. */
            bool verified;
            bool more;
            struct record_cursor last;
        } values; /* SEARCH_REPLY has only `more`. */
    };
};

/* Skips trailing fields. A message of an unknown type reads as DATAGRAM_TYPE_COUNT. */
void datagram_wire(struct wire *wire, struct datagram *datagram);
/* The same for each direction, and quicker. */
struct bytes datagram_encode(struct datagram *datagram,
                             uint8_t buffer[static DHT_MESSAGE_BYTES_MAX]);
/* False if it is malformed. */
bool datagram_decode(struct bytes message, struct datagram *datagram);

/* What a message is about, read without checking it. Use it only for prefetching. */
struct datagram_hint {
    enum datagram_type type; /* DATAGRAM_TYPE_COUNT if it is too short to tell. */
    uint64_t id;
    const struct id *key; /* Of a request. NULL if it is too short for one. */
};

static inline struct datagram_hint datagram_peek(struct bytes message) {
    enum { ID_AT = DATAGRAM_ATTEMPT_AT + 1, KEY_AT = ID_AT + sizeof(uint64_t) };
    if (message.size < KEY_AT)
        return (struct datagram_hint){.type = DATAGRAM_TYPE_COUNT};
    struct datagram_hint hint = {.type = message.data[0]};
    memcpy(&hint.id, message.data + ID_AT, sizeof hint.id);
    if (message.size >= KEY_AT + ID_BYTES)
        hint.key = (const struct id *)(message.data + KEY_AT);
    return hint;
}

static inline bool datagram_is_request(enum datagram_type type) {
    return type < DATAGRAM_WAKE && type % 2 == 0;
}

static inline bool datagram_is_reply(enum datagram_type type) {
    return type < DATAGRAM_WAKE && type % 2 == 1;
}

/* A referral is a contact as NODES lists it: a key and an address. */
static inline void referral_wire(struct wire *wire, struct contact *contact) {
    wire_key(wire, &contact->key);
    wire_address(wire, &contact->address);
}

/* A FIND_NODE is padded so that its answer is at most three times its size, which makes it useless
 * for flooding a forged source address. Each of these two is the other's inverse. */
struct bytes padding_for_referrals(size_t count);
size_t referrals_for_padding(struct bytes padding);
