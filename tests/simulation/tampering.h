/* Makes one node hostile. It runs the real core, but some of its messages are dropped, repeated,
 * aimed at other jobs, or changed into others that are still well-formed. */
#pragma once

#include "tests/simulation/testbed.h"

struct tampering;

/* Takes over `bed->owner`. */
struct tampering *tampering_start(struct testbed *bed, uint32_t node, struct random *random);
void tampering_add_target(struct tampering *tampering, const struct id *job);
/* Switches the node off, and frees `tampering`. */
void tampering_stop(struct tampering *tampering);
