/* Belonging to a market: its secret, the peers to join through, and invitations that carry both. */
#pragma once

#include "dht/envelope.h"
#include "home/endpoint.h"

enum { MARKET_TAG_BYTES = 8, SEEDS_MAX = 16 };

struct seed {
    struct public_key key;
    char endpoint[ENDPOINT_TEXT_SIZE]; /* HOST:PORT, where HOST may be a name. */
};

struct membership {
    uint8_t secret[MARKET_SECRET_BYTES];
    uint8_t tag[MARKET_TAG_BYTES]; /* Tells markets apart, and outlives a change of secret. */
    uint32_t generation;           /* Counts the secrets. */
    bool founder;
    uint32_t seed_count;
    struct seed seeds[SEEDS_MAX];
};

/* Fails with SOUK_ERROR_NOT_FOUND if the home is in no market. */
bool membership_load(const char *home, struct membership *membership, GError **error);

/* What a command did. A running peer follows at its next daemon_reload. */
enum membership_change {
    MEMBERSHIP_FAILED,
    MEMBERSHIP_NEW,
    MEMBERSHIP_SAME,    /* Already a member; at most there are new addresses to join through. */
    MEMBERSHIP_ROTATED, /* The same market, under a newer secret. */
};

/* `souk init`. A home that is in a market is left as it is. */
enum membership_change membership_found(const char *home, GError **error);
/* `souk join`. Leaves another market, or goes back to an older secret, only with `force`. */
enum membership_change membership_join(const char *home, const char *invitation, bool force,
                                       GError **error);
/* `souk rotate`: a new secret, which shuts out all who do not join again by a new invitation. */
bool membership_rotate(const char *home, GError **error);

/* `souk invite`: one word that is safe in a shell. Works whether or not the peer is up.
 * `endpoints` receives this peer's HOST:PORT texts that it names; free them with g_strfreev. */
char *membership_invite(const char *home, char ***endpoints, GError **error);
