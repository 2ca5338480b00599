/* A membership as one word: "souk1-", then its fields and a checksum in URL-safe Base64. */
#pragma once

#include "home/membership.h"

/* Leaves out `founder`. */
char *invitation_encode(const struct membership *membership);
/* Takes the word as it is pasted: with quotes or words before it, or wrapped over lines. */
bool invitation_decode(const char *text, struct membership *membership, GError **error);

/* `souk invite`: one word that is safe in a shell. Works whether or not the peer is up.
 * `endpoints` receives this peer's HOST:PORT texts that it names; free them with g_strfreev.
 * `others` are further seeds that the running peer suggests, or NULL. */
char *invitation_make(const char *home, const json_t *others, char ***endpoints, GError **error);
/* `souk join`. Leaves another market, or goes back to an older secret, only with `force`. */
enum membership_change invitation_accept(const char *home, const char *invitation, bool force,
                                         GError **error);
