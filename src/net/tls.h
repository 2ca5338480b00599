/* TLS 1.3 between peers. A certificate only carries its owner's key: no authority vouches for it.
 */
#pragma once

#include "home/identity.h"
#include "home/membership.h"

#include <openssl/ssl.h>

enum { PROOF_BYTES = 32 };

/* For both dialling and accepting. */
SSL_CTX *tls_context_new(const struct identity *identity, GError **error);

/* After the handshake: the key that the other end has proved it holds. */
bool tls_peer_key(SSL *ssl, struct public_key *key);
/* What the dialling or the accepting end sends to show that it knows the market's secret. It is
 * bound to this session, so it is of no use in another. */
bool tls_membership_proof(SSL *ssl, const uint8_t secret[static MARKET_SECRET_BYTES], bool dialler,
                          uint8_t proof[static PROOF_BYTES]);
