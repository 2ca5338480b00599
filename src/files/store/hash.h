/* SHA-256, which names every file. */
#pragma once

#include "base/id.h"

#include <glib.h>
#include <openssl/evp.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

static inline struct id hash_of(struct bytes bytes) {
    struct id id;
    EVP_Digest(bytes.data, bytes.size, id.bytes, NULL, EVP_sha256(), NULL);
    return id;
}

/* The caller frees it with EVP_MD_CTX_free. */
static inline EVP_MD_CTX *hash_new(void) {
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    return hash;
}

/* Also starts the hash afresh. */
static inline struct id hash_finish(EVP_MD_CTX *hash) {
    struct id id;
    EVP_DigestFinal_ex(hash, id.bytes, NULL);
    EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    return id;
}
