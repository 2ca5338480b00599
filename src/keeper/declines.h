/* Why sellers pass over a kind of job, put into words for its buyer. */
#pragma once

#include "keeper/kept.h"

/* Whether sellers that have no link should trouble to say why. */
bool declines_are_wanted(const struct kind *kind);
void declines_add(struct kind *kind, const struct public_key *seller, const char *reason);
/* Words them as the reason that a shunned kind's jobs wait, or else takes the words back. A large
 * backlog takes several calls. */
void declines_publish(struct kind *kind);
void declines_forget(struct kind *kind);
