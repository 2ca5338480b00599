/* Finding the peer that a user means. */
#pragma once

#include "home/membership.h"
#include "net/peer_directory.h"

/* By name, id prefix, HOST:PORT or "self"; an error if no peer, or more than one, matches. */
const struct profile *peer_names_find(struct peer_directory *directory,
                                      const struct membership *membership, const char *text,
                                      GError **error);
/* The same, but gives the id. A whole id is taken even if that peer is unknown. */
bool peer_names_find_id(struct peer_directory *directory, const struct membership *membership,
                        const char *text, struct id *id, GError **error);
