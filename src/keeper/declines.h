/* Why sellers pass over a kind of job. */
#pragma once

#include "keeper/kind.h"

/* A kind is unwanted while no seller is at work on it, and none has come for a while. Returns
 * whether that has changed. */
bool declines_set_unwanted(struct kind *kind, bool unwanted);
/* Whether sellers that have no link should take the trouble to say why. */
bool declines_are_wanted(const struct kind *kind);
void declines_add(struct kind *kind, const struct public_key *seller, const struct lack *lack);
/* All its declines, as a job's reason to wait. NULL unless the kind is unwanted and has any. */
const struct wait_reason *declines_reason(const struct kind *kind);
void declines_free(struct kind *kind);
