/* The swarm: how the sellers of a job get its blobs from each other. docs/swarm.md has the rules.
 *
 * These are the functions for a driver, which gets the swarm from peer_swarm. As with any event, it
 * brings the clock up to date first, and looks at peer_next_deadline afterwards. */
#pragma once

#include "market/outbox.h"
#include "swarm/driver.h"

struct swarm;
struct fetch;

/* Starts to fetch a blob. The driver fetches each blob of a buyer at most once at a time. */
struct fetch *swarm_fetch(struct swarm *swarm, const struct fetch_request *request, void *download);
/* Also cancels. The driver reports no completion of it afterwards. A shared blob whose fetch was
 * done is still offered to other sellers. */
void swarm_fetch_free(struct fetch *fetch);
/* Whether any fetch has a tracker. */
bool swarm_is_fetching(const struct swarm *swarm);

/* `stored` is NULL, or has a bit for each chunk that an earlier transfer left whole: chunk i is bit
 * i % 8 of byte i / 8. */
void swarm_on_prepared(struct fetch *fetch, enum delivery delivery, const uint8_t *stored);
void swarm_on_chunk(struct fetch *fetch, link_id link, uint32_t chunk, enum delivery delivery);

/* Offers to the job's other sellers a blob that is whole here: one that a seat needs, or a
 * temporary. Saying it again is cheap. */
void swarm_share(struct swarm *swarm, const struct fetch_request *request);
/* The blob is no longer here. After FETCH_NO_PARTNER, the driver calls this or swarm_share, since
 * other sellers may be waiting for its download. */
void swarm_withdraw(struct swarm *swarm, const struct id *job, const struct id *blob);

/* The rest is for peer.c. */

/* The arguments outlive it. */
struct swarm *swarm_new(struct outbox *outbox, const struct swarm_driver *driver,
                        const struct swarm_settings *settings);
/* Sends nothing, and frees the fetches that the driver has not. Accepts NULL. */
void swarm_free(struct swarm *swarm);

/* False if the swarm did not dial this link. */
bool swarm_on_link_opened(struct swarm *swarm, link_id link);
/* However it closed. This only takes note, so it may be called at any time. */
void swarm_on_link_closed(struct swarm *swarm, link_id link);
bool swarm_uses_link(const struct swarm *swarm, link_id link);
/* Takes over a link that another seller has dialled to reach this one. */
void swarm_accept_link(struct swarm *swarm, link_id link, const struct public_key *key);

/* `seated` is as for tracker_on_message. */
void swarm_on_message(struct swarm *swarm, link_id link, const struct public_key *seated,
                      const struct message *message);
void swarm_on_unseated(struct swarm *swarm, link_id link, const struct id *job);

/* The blob's buyer, if the job's keeper lets `asker` read it from this seller; otherwise NULL. */
const struct public_key *swarm_grants(const struct swarm *swarm, const struct public_key *asker,
                                      const struct id *job, const struct id *blob);
