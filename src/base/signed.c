#include "base/signed.h"

struct wire signed_reader(struct bytes statement) {
    statement.size = statement.size > SIGNATURE_BYTES ? statement.size - SIGNATURE_BYTES : 0;
    return wire_reader(statement);
}

void wire_signed_kind(struct wire *wire, enum signed_kind kind) {
    uint8_t byte = kind;
    wire_u8(wire, &byte);
    wire_require(wire, byte == kind);
}

struct bytes wire_sign(struct wire *wire, struct env *env) {
    struct signature signature = {0};
    env->crypto->sign(env->context, wire_so_far(wire), &signature);
    wire_signature(wire, &signature);
    return wire_complete(wire) ? wire_so_far(wire) : (struct bytes){0};
}

bool signed_by(const struct crypto_driver *crypto, void *context, struct bytes statement,
               const struct public_key *signer) {
    struct signature signature = {0};
    if (statement.size < sizeof signature)
        return false;
    statement.size -= sizeof signature;
    memcpy(&signature, statement.data + statement.size, sizeof signature);
    return crypto->verify(context, signer, statement, &signature);
}
