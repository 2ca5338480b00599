/* Where offers are kept in the DHT: under labels, one for each shard of the market, and under their
 * job's id. */
#pragma once

#include "dht/dht.h"
#include "market/offer.h"

enum { SHARD_PEERS_MAX = 256, SHARD_LEVEL_MAX = 16 };

/* A market at level n has 2^n shards, numbered from 0. A shard keeps its number and label at every
 * higher level, so peers that disagree on the level still meet. */
uint32_t shard_level(const struct discovery_settings *settings, uint64_t peers);
/* The highest level that another peer may be using, whose estimate may be four times this one. */
uint32_t shard_level_widest(const struct discovery_settings *settings, uint64_t peers);
uint32_t shard_of(const struct id *peer, uint32_t level);
struct id shard_label(uint32_t shard);

/* Reads the offer in a record, with its times brought up to date. It borrows from the record. */
bool offer_from_record(const struct record *record, struct offer *offer);

/* A search for offers, for people to read. */
struct survey;

struct survey_listener {
    /* Once for each job. The call's signature holds; the delegation to `keeper` is unchecked. */
    void (*on_offer)(void *owner, const struct public_key *keeper, const struct call *call,
                     const struct advert *advert);
    /* The survey is over, and already freed. */
    void (*on_done)(void *owner);
};

/* Reads the open offers of every shard, or with `job` only that job's. Never calls the listener
 * before returning. A survey that has not ended is cancelled before its node is freed. */
struct survey *survey_start(struct env *env, struct dht *dht,
                            const struct discovery_settings *settings, const struct id *job,
                            const struct survey_listener *listener, void *owner);
void survey_cancel(struct survey *survey);
