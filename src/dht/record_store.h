/* The records and watches that a node holds for others, by key and within limits. */
#pragma once

#include "base/id_table.h"
#include "base/member.h"
#include "base/rate_limit.h"
#include "dht/datagram.h"

enum {
    RECORDS_MAX = 16384,
    RECORDS_PER_KEY_MAX = 1024,
    RECORDS_PER_OWNER_MAX = 4096,
    RECORDS_PER_KEY_AND_OWNER_MAX = 256,
    WATCHES_MAX = 8192,
    WATCHES_PER_PEER_MAX = 16,
};
#define WATCH_LIFE_MAX_US HOUR_US

struct stored_record {
    struct record *record;
    struct record_cursor place;
    struct demands demands; /* The record's, so that a reading passes it by without touching it. */
    struct owner_quota *quota;
    int64_t expires_us, heard_us; /* By this node's clock. */
};

struct key_watch {
    struct contact peer;
    struct demands demands_max;
    uint16_t rank_limit;
    bool told_of_move;
    struct rate_limit
        /* `drained_us` is lowest for the watcher that has waited longest, so it also orders the
         * wakes. */
        wakes;
    int64_t renewed_us, expires_us;
    struct owner_quota *quota;
};

struct stored_key {
    struct id_entry key;
    struct member in_all;
    GArray *records; /* Of struct stored_record, in order of `place`. */
    GPtrArray *watches;
    /* The last byte of each record's name, and of each watcher's id. These are quick to search. */
    GArray *name_ends, *watcher_ends;
    int64_t watches_swept_us;
};

struct record_store {
    GQueue all;                    /* The oldest first. */
    struct stored_key *last_found; /* Most requests to a holder are about one label. */
    struct id_table by_key, quotas;
    struct dht_counters *counters;
};

/* `secret` is random. */
void record_store_init(struct record_store *store, const uint64_t secret[static 2],
                       struct dht_counters *counters);
void record_store_clear(struct record_store *store);
/* NULL if nothing is held under `key`. */
struct stored_key *record_store_find(struct record_store *store, const struct id *key);
/* Frees what has expired. */
void record_store_sweep(struct record_store *store, int64_t now_us);

/* The stored version of `record`, expired or not. Valid until the key's records next change. */
struct stored_record *stored_key_find(const struct stored_key *stored, const struct record *record);
/* Copies in a record of which no version is held. False, and counted, if there is no room. */
bool record_store_add(struct record_store *store, const struct id *key, const struct record *record,
                      int64_t now_us);
/* Copies in a record in place of `held`, which is its earlier version under `stored`. */
void stored_key_replace(struct stored_key *stored, struct stored_record *held,
                        const struct record *record, int64_t now_us);
/* The index of the first record that comes after `cursor`. */
size_t stored_key_index_after(const struct stored_key *stored, const struct record_cursor *cursor);

static inline struct stored_record *stored_key_record(const struct stored_key *stored,
                                                      size_t index) {
    return &g_array_index(stored->records, struct stored_record, index);
}

static inline struct key_watch *stored_key_watch(const struct stored_key *stored, size_t index) {
    return stored->watches->pdata[index];
}

static inline int64_t stored_record_life_left_us(const struct stored_record *held, int64_t now_us) {
    return held->expires_us - now_us;
}

/* The record as it is to be passed on. */
static inline struct record stored_record_to_send(const struct stored_record *held,
                                                  int64_t now_us) {
    struct record record = *held->record;
    record.elapsed_us = record.life_us - stored_record_life_left_us(held, now_us);
    return record;
}

/* Adds or renews a peer's watch, or counts it as dropped. */
void record_store_watch(struct record_store *store, const struct id *key,
                        const struct contact *peer, uint32_t rank_limit, struct demands demands_max,
                        int64_t life_us, int64_t now_us);
/* For a request from `peer`. See base/prefetch.h. */
bool stored_key_prefetch(const struct stored_key *stored, const struct id *peer, unsigned step);
