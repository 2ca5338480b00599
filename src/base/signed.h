/* Signed statements: a kind, the fields, and a signature over both. */
#pragma once

#include "base/env.h"
#include "base/wire.h"

void wire_signed_kind(struct wire *wire, enum signed_kind kind);
/* Appends this peer's signature and returns the whole statement, or nothing if the wire failed. */
struct bytes wire_sign(struct wire *wire, struct env *env);
/* Whether `statement` ends in `signer`'s signature of the rest. */
bool signed_by(const struct crypto_driver *crypto, void *context, struct bytes statement,
               const struct public_key *signer);
