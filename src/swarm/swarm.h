/* The swarm: how the sellers of a job get its blobs from each other. docs/files.md has the rules.
 *
 * These are the functions for a driver, which gets the swarm from peer_swarm. As with any event, it
 * brings the clock up to date first, and looks at peer_next_deadline afterwards. */
#pragma once

#include "swarm/driver.h"

struct swarm;
struct fetch;

/* The most that all fetches of a peer have asked for and not yet stored, though each link may have
 * one chunk beyond that. */
enum { SWARM_AWAITED_BYTES_MAX = 32 << 20, SWARM_LINK_REQUESTS_MAX = 64 };

enum fetch_kind {
    FETCH_ALONE,  /* From the origin alone, in order. */
    FETCH_SHARED, /* For a seat. The origin is the job's keeper, which names other sellers. */
    FETCH_URL,    /* The same, but the keeper lacks the blob, and its size is not yet known. */
};

struct fetch_request {
    enum fetch_kind kind;
    link_id origin;
    struct id job;
    struct public_key buyer;
    struct blob blob;
};

/* Starts to fetch a blob. The driver fetches each blob of a buyer at most once at a time. */
struct fetch *swarm_fetch(struct swarm *swarm, const struct fetch_request *request, void *download);
/* Also cancels. The driver reports no completion of it afterwards. A shared blob whose fetch was
 * done is still offered to other sellers. */
void swarm_fetch_free(struct fetch *fetch);

/* `stored` is NULL, or has a bit for each chunk that an earlier transfer left whole: chunk i is bit
 * i % 8 of byte i / 8. */
void swarm_on_prepared(struct fetch *fetch, enum delivery delivery, const uint8_t *stored);
void swarm_on_chunk(struct fetch *fetch, link_id link, uint32_t chunk, enum delivery delivery);

/* Offers to the job's other sellers a blob that a seat needs and that is whole here already. Saying
 * it again is cheap. */
void swarm_share(struct swarm *swarm, const struct fetch_request *request);
