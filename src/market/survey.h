/* Lists the offers in the DHT, for `souk calls`. */
#pragma once

#include "dht/dht.h"
#include "market/offer.h"

struct offer_survey;

struct survey_listener {
    /* Once for each job. The call's signature is valid; the delegation to `keeper` is unchecked. */
    void (*on_offer)(void *owner, const struct public_key *keeper, const struct call *call,
                     const struct advert *advert);
    /* The survey is over, and already freed. */
    void (*on_done)(void *owner);
};

/* Reads the open offers of every shard, or with `job` only that job's. Never calls the listener
 * before returning. The caller cancels a survey that has not ended before it frees `dht`. */
struct offer_survey *survey_start(struct env *env, struct dht *dht,
                                  const struct discovery_settings *settings, const struct id *job,
                                  const struct survey_listener *listener, void *owner);
/* Frees the survey, without calling its listener. */
void survey_cancel(struct offer_survey *survey);
