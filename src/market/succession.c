#include "market/succession.h"

/* Leaves room for the epochs of later lists. */
enum { EPOCH_MAX = INT32_MAX };

void successor_wire(struct wire *wire, struct successor *successor) {
    size_t section = wire_begin_section(wire);
    wire_key(wire, &successor->key);
    wire_address(wire, &successor->address);
    successor->epoch = (uint32_t)wire_number(wire, successor->epoch, EPOCH_MAX);
    wire_bytes(wire, &successor->delegation, DELEGATION_BYTES_MAX);
    wire_end_section(wire, section);
}

struct succession succession_read(struct bytes encoded) {
    struct succession succession = {0};
    struct wire wire = wire_reader(encoded);
    for (; wire_has_more(&wire) && succession.count < SUCCESSORS_MAX; succession.count++) {
        struct successor *member = &succession.members[succession.count];
        successor_wire(&wire, member);
        wire_require(&wire, succession.count == 0 || member->epoch > member[-1].epoch);
    }
    succession.count = wire_complete(&wire) ? succession.count : 0;
    return succession;
}

struct bytes succession_write(const struct succession *succession,
                              uint8_t buffer[static SUCCESSION_BYTES_MAX]) {
    struct wire wire = wire_writer(buffer, SUCCESSION_BYTES_MAX);
    for (uint32_t i = 0; i < succession->count; i++) {
        struct successor member = succession->members[i];
        successor_wire(&wire, &member);
    }
    return wire_complete(&wire) ? wire_so_far(&wire) : (struct bytes){0};
}

struct bytes succession_sign(struct env *env, const struct call *call,
                             const struct succession *members, uint32_t epoch,
                             uint8_t buffer[static SUCCESSION_BYTES_MAX]) {
    struct succession signed_list = *members;
    uint8_t delegations[SUCCESSORS_MAX][DELEGATION_BYTES_MAX];
    for (uint32_t i = 0; i < signed_list.count; i++) {
        struct successor *member = &signed_list.members[i];
        member->epoch = epoch + i;
        member->delegation =
            public_key_equal(&member->key, &call->buyer)
                ? (struct bytes){0}
                : delegation_sign(env, call, &member->key, member->epoch, delegations[i]);
    }
    return succession_write(&signed_list, buffer);
}

struct bytes succession_for_sellers(struct bytes encoded, uint32_t epoch,
                                    uint8_t buffer[static SUCCESSION_BYTES_MAX]) {
    struct succession all = succession_read(encoded), later = {0};
    for (uint32_t i = 0; i < all.count; i++) {
        all.members[i].delegation = (struct bytes){0};
        if (all.members[i].epoch > epoch && all.members[i].address.port != 0)
            later.members[later.count++] = all.members[i];
    }
    return succession_write(&later, buffer);
}

const struct successor *succession_find_after(const struct succession *succession,
                                              const struct public_key *key, uint32_t epoch) {
    for (uint32_t i = 0; i < succession->count; i++)
        if (succession->members[i].epoch > epoch &&
            public_key_equal(&succession->members[i].key, key))
            return &succession->members[i];
    return NULL;
}

bool succession_has(const struct succession *succession, const struct public_key *key) {
    for (uint32_t i = 0; i < succession->count; i++)
        if (public_key_equal(&succession->members[i].key, key))
            return true;
    return false;
}

bool succession_has_standby(struct bytes encoded, uint32_t epoch) {
    if (encoded.size == 0)
        return false;
    struct succession succession = succession_read(encoded);
    return succession.count >= 2 && succession.members[succession.count - 2].epoch > epoch;
}
