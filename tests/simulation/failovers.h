/* The part of a seed that has standbys: who may replace a keeper, and the encounters that test
 * it. */
#pragma once

#include "tests/simulation/testbed.h"

/* Before the market starts. */
void failovers_draw_settings(struct testbed *bed, struct random *random);
/* Up to two, for the next jobs. */
void failovers_draw_standbys(struct testbed *bed, struct random *random);
/* In place of encounter_one. */
void failovers_encounter(struct testbed *bed, struct random *random);
