#include "market/receipt.h"

#include "base/signed.h"

static void delegation_wire(struct wire *wire, struct delegation *delegation) {
    wire_signed_kind(wire, SIGNED_DELEGATION);
    wire_id(wire, &delegation->job);
    wire_key(wire, &delegation->buyer);
    wire_key(wire, &delegation->keeper);
    wire_u32(wire, &delegation->epoch);
    wire_u32(wire, &delegation->reward);
}

struct bytes delegation_sign(struct env *env, const struct call *call,
                             const struct public_key *keeper, uint32_t epoch,
                             uint8_t buffer[static DELEGATION_BYTES_MAX]) {
    struct delegation delegation = {call->id, call->buyer, *keeper, epoch, call->terms.reward};
    struct wire wire = wire_writer(buffer, DELEGATION_BYTES_MAX);
    delegation_wire(&wire, &delegation);
    return wire_sign(&wire, env);
}

/* Integers have one encoding, so a delegation is right exactly if it starts as `expected` would. */
static bool authorises(const struct crypto_driver *crypto, void *context, struct bytes encoded,
                       struct delegation expected) {
    if (public_key_equal(&expected.buyer, &expected.keeper))
        return encoded.size == 0;
    uint8_t buffer[DELEGATION_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    delegation_wire(&wire, &expected);
    return encoded.size >= wire.used + SIGNATURE_BYTES &&
           memcmp(encoded.data, buffer, wire.used) == 0 &&
           signed_by(crypto, context, encoded, &expected.buyer);
}

bool delegation_allows(struct env *env, struct bytes delegation, const struct call *call,
                       const struct public_key *keeper, uint32_t epoch) {
    struct delegation expected = {call->id, call->buyer, *keeper, epoch, call->terms.reward};
    return authorises(env->crypto, env->context, delegation, expected);
}

static void receipt_wire(struct wire *wire, struct receipt *receipt, struct bytes *delegation) {
    wire_signed_kind(wire, SIGNED_RECEIPT);
    wire_id(wire, &receipt->job);
    wire_u32(wire, &receipt->epoch);
    wire_u32(wire, &receipt->task);
    wire_u32(wire, &receipt->run);
    wire_key(wire, &receipt->buyer);
    wire_key(wire, &receipt->seller);
    wire_key(wire, &receipt->keeper);
    wire_u32(wire, &receipt->credits);
    wire_micros(wire, &receipt->issued_wall_us);
    wire_bytes(wire, delegation, DELEGATION_BYTES_MAX);
    wire_skip_rest(wire);
}

struct bytes receipt_sign(struct env *env, const struct receipt *receipt, struct bytes delegation,
                          uint8_t buffer[static RECEIPT_BYTES_MAX]) {
    struct receipt fields = *receipt;
    struct wire wire = wire_writer(buffer, RECEIPT_BYTES_MAX);
    receipt_wire(&wire, &fields, &delegation);
    return wire_sign(&wire, env);
}

static bool read_parts(struct bytes encoded, struct receipt *receipt, struct bytes *delegation) {
    struct wire wire = signed_reader(encoded);
    *receipt = (struct receipt){0};
    receipt_wire(&wire, receipt, delegation);
    return wire_complete(&wire) && encoded.size <= RECEIPT_BYTES_MAX;
}

bool receipt_read(struct bytes encoded, struct receipt *receipt) {
    struct bytes delegation = {0};
    return read_parts(encoded, receipt, &delegation);
}

bool receipt_verify(const struct crypto_driver *crypto, void *context, struct bytes encoded,
                    struct receipt *receipt) {
    struct bytes delegation = {0};
    return read_parts(encoded, receipt, &delegation) &&
           signed_by(crypto, context, encoded, &receipt->keeper) &&
           authorises(crypto, context, delegation,
                      (struct delegation){receipt->job, receipt->buyer, receipt->keeper,
                                          receipt->epoch, receipt->credits});
}

bool receipt_pays(const struct receipt *receipt, const struct call *call, uint32_t task,
                  uint32_t run, const struct public_key *seller) {
    return id_equal(&receipt->job, &call->id) && public_key_equal(&receipt->buyer, &call->buyer) &&
           receipt->credits == call->terms.reward && receipt->task == task && receipt->run == run &&
           public_key_equal(&receipt->seller, seller);
}
