#include "dht/datagram.h"

enum { PADDING_PER_REFERRAL = (REFERRAL_BYTES + 2) / 3, REFERRALS_UNPADDED = 4 };

static void wire_fixed64(struct wire *wire, uint64_t *field) {
    wire_raw(wire, field, sizeof *field); /* Others only repeat it, so any byte order will do. */
}

static void cursor_wire(struct wire *wire, struct record_cursor *cursor) {
    wire_u8(wire, &cursor->rank);
    wire_fixed64(wire, &cursor->created);
    wire_fixed64(wire, &cursor->name);
}

static void header_wire(struct wire *wire, struct datagram *datagram) {
    datagram->type = wire_open_choice(wire, datagram->type, DATAGRAM_TYPE_COUNT);
    if (datagram->type == DATAGRAM_TYPE_COUNT)
        return;
    datagram->reach = wire_choice(wire, datagram->reach, DHT_REACH_COUNT);
    if (datagram_is_request(datagram->type) || datagram_is_reply(datagram->type)) {
        wire_u8(wire, &datagram->attempt);
        wire_fixed64(wire, &datagram->id);
    }
    if (datagram_is_reply(datagram->type)) {
        wire_address(wire, &datagram->observed);
        wire_fixed64(wire, &datagram->token);
    }
}

static void find_value_wire(struct wire *wire, struct datagram *datagram) {
    wire_id(wire, &datagram->key);
    wire_fixed64(wire, &datagram->token);
    datagram->find.rank_limit = wire_choice(wire, datagram->find.rank_limit, RANK_LIMIT_ALL + 1);
    wire_micros(wire, &datagram->find.watch_us);
    cursor_wire(wire, &datagram->find.after);
    demands_wire(wire, &datagram->find.demands_max);
}

static void values_wire(struct wire *wire, struct datagram *datagram) {
    wire_u8(wire, &datagram->closer);
    wire_bool(wire, &datagram->values.verified);
    wire_bool(wire, &datagram->values.more);
    cursor_wire(wire, &datagram->values.last);
    wire_bytes(wire, &datagram->page, PAGE_BYTES_MAX);
}

static void referrals_wire(struct wire *wire, struct datagram *datagram) {
    wire_bytes(wire, &datagram->payload, DHT_K_MAX * REFERRAL_BYTES);
    wire_require(wire, datagram->payload.size % REFERRAL_BYTES == 0);
}

static void search_wire(struct wire *wire, struct datagram *datagram) {
    wire_id(wire, &datagram->key);
    wire_fixed64(wire, &datagram->salt);
    wire_bytes(wire, &datagram->payload, SEARCH_DIGESTS * sizeof(struct version_digest));
    wire_require(wire, datagram->payload.size == SEARCH_DIGESTS * sizeof(struct version_digest));
}

static void search_reply_wire(struct wire *wire, struct datagram *datagram) {
    referrals_wire(wire, datagram);
    wire_bool(wire, &datagram->values.more);
    wire_bytes(wire, &datagram->page, SEARCH_REPLY_BYTES_MAX);
}

static void stored_wire(struct wire *wire, struct datagram *datagram) {
    wire_u8(wire, &datagram->closer);
    wire_bool(wire, &datagram->stored.kept);
    wire_u32(wire, &datagram->stored.woken);
    wire_u32(wire, &datagram->stored.waiting);
}

void datagram_wire(struct wire *wire, struct datagram *datagram) {
    header_wire(wire, datagram);
    switch (datagram->type) {
    case DATAGRAM_PING:
        wire_bool(wire, &datagram->probe);
        break;
    case DATAGRAM_FIND_NODE:
        wire_id(wire, &datagram->key);
        wire_bytes(wire, &datagram->payload, DHT_K_MAX * PADDING_PER_REFERRAL);
        wire_bool(wire, &datagram->joins);
        break;
    case DATAGRAM_NODES:
        referrals_wire(wire, datagram);
        break;
    case DATAGRAM_STORE:
    case DATAGRAM_WAKE:
        wire_id(wire, &datagram->key);
        if (datagram->type == DATAGRAM_STORE) {
            wire_u32(wire, &datagram->store.wake);
            wire_bool(wire, &datagram->store.keenest_first);
        }
        record_wire(wire, &datagram->store.record);
        break;
    case DATAGRAM_STORED:
        stored_wire(wire, datagram);
        break;
    case DATAGRAM_FIND_VALUE:
        find_value_wire(wire, datagram);
        break;
    case DATAGRAM_VALUES:
        values_wire(wire, datagram);
        break;
    case DATAGRAM_SEARCH:
        search_wire(wire, datagram);
        break;
    case DATAGRAM_SEARCH_REPLY:
        search_reply_wire(wire, datagram);
        break;
    case DATAGRAM_MOVED:
        wire_id(wire, &datagram->key);
        break;
    case DATAGRAM_NOTE:
        wire_bytes(wire, &datagram->payload, DHT_NOTE_BYTES_MAX);
        break;
    default:
        break;
    }
    wire_skip_rest(wire);
}

/* Each direction gets its own copy of the layout, which then never asks which one it is. */
__attribute__((flatten)) struct bytes
datagram_encode(struct datagram *datagram, uint8_t buffer[static DHT_MESSAGE_BYTES_MAX]) {
    struct wire wire = wire_writer(buffer, DHT_MESSAGE_BYTES_MAX);
    datagram_wire(&wire, datagram);
    return wire_so_far(&wire);
}

__attribute__((flatten)) bool datagram_decode(struct bytes message, struct datagram *datagram) {
    struct wire wire = wire_reader(message);
    *datagram = (struct datagram){0};
    datagram_wire(&wire, datagram);
    return wire_complete(&wire);
}

struct bytes padding_for_referrals(size_t count) {
    static const uint8_t zeros[DHT_K_MAX * PADDING_PER_REFERRAL] = {0};
    size_t padded = count > REFERRALS_UNPADDED ? count - REFERRALS_UNPADDED : 0;
    return (struct bytes){zeros, padded * PADDING_PER_REFERRAL};
}

size_t referrals_for_padding(struct bytes padding) {
    return REFERRALS_UNPADDED + padding.size / PADDING_PER_REFERRAL;
}
