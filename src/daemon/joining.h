/* A starting peer's wait for the market to answer. */
#pragma once

#include "daemon/loop.h"
#include "net/peer_directory.h"

struct joining;

/* Calls `joined` from the loop, once the market has answered or has had a second to. A peer that
 * was not `invited` does not wait: the only peers that it knows of may well all be off. */
struct joining *joining_new(struct loop *loop, const struct peer_directory *directory, bool invited,
                            void (*joined)(void *owner, bool in_time), void *owner);
void joining_free(struct joining *joining); /* Accepts NULL. */
