/* Signed statements: a kind, the fields, and a signature over both. A later version may add fields
 * just before the signature, so a statement is always stored and passed on as it was received. */
#pragma once

#include "base/env.h"
#include "base/wire.h"

/* Reads the kind and the fields of `statement`, without its signature. */
struct wire signed_reader(struct bytes statement);
void wire_signed_kind(struct wire *wire, enum signed_kind kind);
/* Appends this peer's signature and returns the whole statement, or nothing if the wire failed. */
struct bytes wire_sign(struct wire *wire, struct env *env);
/* Whether `statement` ends in `signer`'s signature of the rest. */
bool signed_by(const struct crypto_driver *crypto, void *context, struct bytes statement,
               const struct public_key *signer);
