/* The peers that this one has met, and their profiles, which peers exchange in notes: when they
 * first hear from each other, when one's state changes, and when a user asks. */
#pragma once

#include "daemon/internal.h"
#include "net/version_notice.h"

enum { ROSTER_MAX = 4096 };

/* Recalls the peers met before. Each sets or clears `host->roster`. */
void roster_open(struct host *host);
void roster_close(struct host *host);

/* Any datagram has come from `from`. */
void roster_on_heard(struct host *host, const struct contact *from);
/* A datagram has come from a peer of another protocol. Returns the notice to answer it with, which
 * lies in `buffer`; or nothing. */
struct bytes roster_on_incompatible_datagram(struct host *host, const struct contact *from,
                                             uint8_t protocol, struct bytes message,
                                             uint8_t buffer[static VERSION_NOTICE_BYTES]);
/* The link event `incompatible`. */
void roster_on_incompatible_link(void *context, const struct public_key *key, uint8_t protocol);
/* The peer driver's `on_note`. */
void roster_on_note(void *context, const struct contact *from, struct bytes note);
/* Sends this peer's profile to those that are online; or with `ask` to all, for theirs. */
void roster_announce(struct host *host, bool ask);
/* It counts as offline until it is heard from again. */
void roster_mark_offline(struct host *host, const struct id *peer);
/* Ends the surveys under way. */
void roster_end_surveys(struct host *host);
