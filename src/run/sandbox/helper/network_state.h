/* Tells whether a run has left anything in the sandbox's network namespace that could affect a
 * later run. A new namespace for each run would halve the rate of tiny tasks, which seldom use it.
 */
#pragma once

#include <stdbool.h>

enum { NETWORK_STATE_FILES = 3, NETWORK_STATE_TEXT_SIZE = 4096 };

struct network_state {
    int files[NETWORK_STATE_FILES];
    char initial[NETWORK_STATE_FILES][NETWORK_STATE_TEXT_SIZE];
};

/* Once for the sandbox, before its first run. */
void network_state_open(struct network_state *state);
/* Once every process of a run is gone. */
bool network_state_changed(const struct network_state *state);
