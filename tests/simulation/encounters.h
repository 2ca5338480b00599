/* What a calm market meets at the end of a seed: one broken, restored or hostile peer, or one cause
 * to wait. No work that does not depend on it may suffer, and `status` must give the true reason.
 */
#pragma once

#include "tests/simulation/testbed.h"

/* This node does nothing until then. */
static inline uint32_t encounter_stranger(const struct testbed *bed) {
    return bed->count - 1;
}

void encounter_one(struct testbed *bed, struct random *random);

/* For encounters in other files. */

void expect_success(struct testbed *bed, uint32_t buyer, const struct id *job, const char *despite);
/* A job that succeeds on honest sellers: a workflow, if the seed has had any. */
struct terms honest_terms(struct testbed *bed, struct random *random);
/* Its jobs name the testbed's standbys, which are sellers. */
void meet_hostile_peer(struct testbed *bed, struct random *random);
