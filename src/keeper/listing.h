/* Which jobs are listed in the DHT. Listings are rationed, or a stream of short jobs that linked
 * sellers take anyway would spend more on the DHT than on running. A seller that one listing brings
 * is offered all the rest on its link. */
#pragma once

#include "keeper/kept.h"

/* Brings the job's listing, or its place in the line for one, up to date with its free seats. */
void listing_review(struct kept_job *job);
void listings_init(struct kind *kind);
/* Lists as many of the kind's waiting jobs as are allowed now. */
void listings_fill(struct kind *kind);
/* The handler of `listing_turn`. */
void listings_take_turn(void *owner);
