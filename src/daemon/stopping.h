/* The steps by which a peer stops, each of which waits for the one before. */
#pragma once

#include "daemon/selling.h"
#include "daemon/submissions.h"

struct stopping;

/* All is borrowed. */
struct stopping_parts {
    struct loop *loop;
    struct store *store;
    struct links *links;
    struct peer_directory *directory;
    struct selling *selling;
    struct submissions *submissions;
};

/* Does nothing until stopping_begin. */
struct stopping *stopping_new(const struct stopping_parts *parts);
void stopping_free(struct stopping *stopping); /* Accepts NULL. */

/* Stops the runs with grace, or with `drain` lets them end first; sends their checkpoints and hands
 * back every seat; then commits, closes the links and ends the loop. A later call without `drain`
 * cuts the draining short. */
void stopping_begin(struct stopping *stopping, bool drain);
