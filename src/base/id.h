/* The small values that name things: ids, keys, signatures and addresses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    ID_BYTES = 32,
    ID_BITS = 8 * ID_BYTES,
    ID_TEXT_SIZE = 2 * ID_BYTES + 1,
    PUBLIC_KEY_BYTES = 32,
    SIGNATURE_BYTES = 64,
};

/* A 256-bit hash that names a peer, a job, a file or a DHT key. */
struct id {
    uint8_t bytes[ID_BYTES];
};

/* An Ed25519 key. Its hash is the peer's id. */
struct public_key {
    uint8_t bytes[PUBLIC_KEY_BYTES];
};

struct signature {
    uint8_t bytes[SIGNATURE_BYTES];
};

/* IPv6, or IPv4 mapped into it. UDP and TCP share the port; port 0 means no address. */
struct address {
    uint8_t ip[16];
    uint16_t port;
};

/* All that is needed to reach a peer and know that it is the one meant. */
struct contact {
    struct id id;
    struct public_key key;
    struct address address;
};

/* Borrowed bytes: whoever keeps them past a call copies them. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline bool id_equal(const struct id *a, const struct id *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool public_key_equal(const struct public_key *a, const struct public_key *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool address_equal(const struct address *a, const struct address *b) {
    return a->port == b->port && memcmp(a->ip, b->ip, sizeof a->ip) == 0;
}

static inline bool contact_equal(const struct contact *a, const struct contact *b) {
    return public_key_equal(&a->key, &b->key) && address_equal(&a->address, &b->address);
}

static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* A copy that the caller owns, until bytes_clear. */
struct bytes bytes_copy(struct bytes bytes);
void bytes_clear(struct bytes *copy);

/* Whether `id` is among `count` packed ids. */
bool id_listed(const struct id *id, const void *ids, size_t count);

/* Orders ids, or public keys, in a GTree, which peers cannot flood. See also id_table.h. */
int id_order(const void *a, const void *b, void *unused);

/* Returns `text`. */
const char *id_to_text(const struct id *id, char text[static ID_TEXT_SIZE]);
/* Reads exactly 64 hex digits. */
bool id_from_text(const char *text, struct id *id);
