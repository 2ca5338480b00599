#include "net/tls.h"

#include <openssl/err.h>
#include <sodium.h>

/* The handshake proves that the other end holds the key, and the link then checks which key. */
static int accept_any_certificate(X509_STORE_CTX *chain, void *unused) {
    (void)chain, (void)unused;
    return 1;
}

static bool certify(X509 *certificate, EVP_PKEY *key) {
    return X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), 0) &&
           X509_set_pubkey(certificate, key) && X509_sign(certificate, key, NULL);
}

/* X25519 is as strong as the keys and ciphers here. Some systems prefer P-384, with which a
 * handshake costs several times as much. OpenSSL 3.5 and later can add a post-quantum exchange. */
static bool choose_key_exchange(SSL_CTX *context) {
    bool chosen = SSL_CTX_set1_groups_list(context, "*X25519MLKEM768/*X25519") ||
                  SSL_CTX_set1_groups_list(context, "X25519");
    ERR_clear_error();
    return chosen;
}

static bool configure(SSL_CTX *context, X509 *certificate, EVP_PKEY *key) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, accept_any_certificate, NULL);
    SSL_CTX_set_max_cert_list(context, 2048);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) && choose_key_exchange(context) &&
           SSL_CTX_set_num_tickets(context, 0) && SSL_CTX_set1_sigalgs_list(context, "ed25519") &&
           SSL_CTX_set_ciphersuites(context,
                                    "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") &&
           SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key);
}

SSL_CTX *tls_context_new(const struct identity *identity, GError **error) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    X509 *certificate = X509_new();
    EVP_PKEY *key =
        EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, identity->secret, SEED_BYTES);
    if (!context || !certificate || !key || !certify(certificate, key) ||
        !configure(context, certificate, key)) {
        fail_with(error, SOUK_ERROR_FAILED, "OpenSSL cannot set up TLS 1.3 with Ed25519: %s",
                  ERR_error_string(ERR_get_error(), NULL));
        g_clear_pointer(&context, SSL_CTX_free);
    }
    X509_free(certificate);
    EVP_PKEY_free(key);
    return context;
}

bool tls_peer_key(SSL *ssl, struct public_key *key) {
    X509 *certificate = SSL_get0_peer_certificate(ssl);
    EVP_PKEY *presented = certificate ? X509_get0_pubkey(certificate) : NULL;
    size_t size = sizeof key->bytes;
    return presented && EVP_PKEY_get_id(presented) == EVP_PKEY_ED25519 &&
           EVP_PKEY_get_raw_public_key(presented, key->bytes, &size) && size == sizeof key->bytes;
}

bool tls_membership_proof(SSL *ssl, const uint8_t secret[static MARKET_SECRET_BYTES], bool dialler,
                          uint8_t proof[static PROOF_BYTES]) {
    const char *label = dialler ? "EXPORTER-souk-1-dialler" : "EXPORTER-souk-1-acceptor";
    uint8_t session[PROOF_BYTES];
    return SSL_export_keying_material(ssl, session, sizeof session, label, strlen(label), NULL, 0,
                                      0) == 1 &&
           crypto_generichash(proof, PROOF_BYTES, session, sizeof session, secret,
                              MARKET_SECRET_BYTES) == 0;
}
