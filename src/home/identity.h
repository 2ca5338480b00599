/* A peer's signing key, and the real cryptography behind the core's crypto_driver. */
#pragma once

#include "base/env.h"
#include "home/home.h"

enum { SEED_BYTES = 32, SECRET_KEY_BYTES = 64 };

struct identity {
    struct id id;
    struct public_key key;
    uint8_t secret[SECRET_KEY_BYTES]; /* libsodium's form: the seed, then the public key. */
};

/* Gives the home a key, unless it has one. */
bool identity_create(const char *home, GError **error);
bool identity_load(const char *home, struct identity *identity, GError **error);

struct id identity_id_of(const struct public_key *key);

/* Its context starts with a struct identity. Only `sign` reads it, so NULL serves the others. */
extern const struct crypto_driver identity_crypto;
