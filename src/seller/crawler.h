/* Finds offers in the DHT for a seller, by crawling labels and leaving watches on them. */
#pragma once

#include "dht/dht.h"
#include "market/offer.h"

/* What the seller would act on: nothing, anything, or, for 2 and up, the number of runners on a
 * task whose seat it would yield for a task with at least two fewer. */
enum { APPETITE_IDLE = 0, APPETITE_NONE = 1 };

struct crawler_listener {
    /* The record's signature by `keeper` holds; the call and delegation are still unchecked.
     * Offers may repeat. Returns whether the seller has a use for it: a crawl stops paging once
     * it has found a few that it does. */
    bool (*on_offer)(void *owner, const struct public_key *keeper, const struct offer *offer);
    /* A crawl or a wake has given all its offers. */
    void (*on_done)(void *owner);
    /* The wait before the next crawl. */
    int64_t (*cooldown_us)(void *owner);
};

struct crawler;

/* Starts with APPETITE_NONE. */
struct crawler *crawler_new(struct env *env, struct dht *dht,
                            const struct discovery_settings *settings,
                            const struct crawler_listener *listener, void *owner);
void crawler_free(struct crawler *crawler);

/* Cheap, even a thousand times a second. A seller that turns idle crawls at once, or shortly if it
 * has only just crawled, and then once a cooldown. Never calls the listener before returning. */
void crawler_set_appetite(struct crawler *crawler, uint32_t appetite);
