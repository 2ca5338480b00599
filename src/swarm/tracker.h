/* The keeper's part in the swarm. It knows which seated seller has or wants which blob, pairs them,
 * deals out each chunk once, and picks who downloads a URL. Nothing of this is saved: it lasts as
 * long as the sellers' links. */
#pragma once

#include "market/outbox.h"

struct tracker;

struct tracker *tracker_new(struct outbox *outbox);
/* Sends nothing. Accepts NULL. */
void tracker_free(struct tracker *tracker);

/* `seated` is the sender's key, or NULL if it has no seat of the message's job. One that offers
 * temporaries of the job counts as seated for that. */
void tracker_on_message(struct tracker *tracker, link_id link, const struct public_key *seated,
                        const struct message *message);
/* The seller on `link` no longer has any seat of `job`. */
void tracker_on_unseated(struct tracker *tracker, link_id link, const struct id *job);
void tracker_on_link_closed(struct tracker *tracker, link_id link);
