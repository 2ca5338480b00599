/* A run's hold on its slot, as a pipe that only its helper can write to. The run that follows it
 * waits in its own sandbox for that pipe's end of file, so the slot is never idle for want of a
 * word from the daemon. A helper that dies gives its slot up too. */
#pragma once

#include "run/sandbox/protocol.h"

#include <glib.h>

struct slot {
    int held, for_follower; /* The two ends of its own pipe. */
    int awaited;            /* A copy of its leader's `for_follower`. */
    bool follows;
};

void slot_init(struct slot *slot);
void slot_clear(struct slot *slot);
void slot_follow(struct slot *slot, const struct slot *leader);

/* Puts the descriptors into the spec. */
bool slot_prepare(struct slot *slot, struct run_spec *spec, GError **error);
/* Closes the daemon's copy of the held end. */
void slot_leave_to_helper(struct slot *slot);
