/* A membership as one word: "souk1-", then its fields and a checksum in URL-safe Base64. */
#pragma once

#include "home/membership.h"

/* Leaves out `founder`. */
char *invitation_encode(const struct membership *membership);
/* Takes the word as it is pasted: with quotes or words before it, or wrapped over lines. */
bool invitation_decode(const char *text, struct membership *membership, GError **error);
