/* The records and watches that a node holds for others, a shelf for each key, within limits. */
#pragma once

#include "base/id_table.h"
#include "base/member.h"
#include "dht/datagram.h"
#include "dht/pace.h"

enum {
    RECORDS_MAX = 16384,
    RECORDS_PER_KEY_MAX = 1024,
    RECORDS_PER_OWNER_MAX = 4096,
    RECORDS_PER_KEY_AND_OWNER_MAX = 256,
    WATCHES_MAX = 8192,
    WATCHES_PER_PEER_MAX = 16,
};
#define WATCH_LIFE_MAX_US HOUR_US

struct held {
    struct record *record;
    struct cursor place;
    struct tenant *tenant;
    int64_t signed_us, heard_us; /* By this node's clock. */
};

struct watch {
    struct contact peer;
    uint16_t rank_limit;
    bool told_of_move;
    struct pace wakes; /* Also its place in the queue: the longest unwoken is the most drained. */
    int64_t renewed_us, expires_us;
    struct tenant *tenant;
};

struct watch_entry {
    uint64_t head; /* Of the peer's id, so that a search touches only the array. */
    struct watch *watch;
};

struct shelf {
    struct id_entry key;
    struct member in_all;
    GArray *records; /* Of struct held, in order of place. */
    GArray *watches; /* Of struct watch_entry, in order of id. */
    int64_t watches_swept_us;
};

struct shelves {
    GQueue all;               /* The oldest first. */
    struct shelf *last_found; /* Most requests to a holder are about one label. */
    struct id_table by_key, tenants;
    struct dht_counters *counters;
};

/* `secret` is random. */
void shelves_init(struct shelves *shelves, const uint64_t secret[static 2],
                  struct dht_counters *counters);
void shelves_clear(struct shelves *shelves);
/* NULL if nothing is held under `key`. */
struct shelf *shelves_find(struct shelves *shelves, const struct id *key);
/* Frees what has expired. */
void shelves_sweep(struct shelves *shelves, int64_t now_us);

/* The version held of `record`, expired or not. Valid until the shelf next changes. */
struct held *shelf_version_of(const struct shelf *shelf, const struct record *record);
/* Copies in a record of which no version is held. False, and counted, if there is no room. */
bool shelves_add(struct shelves *shelves, const struct id *key, const struct record *record,
                 int64_t now_us);
/* Copies in a record in place of `held`, its version on `shelf`. */
void shelf_replace(struct shelf *shelf, struct held *held, const struct record *record,
                   int64_t now_us);
/* The index of the first record that comes after `cursor`. */
size_t shelf_index_after(const struct shelf *shelf, const struct cursor *cursor);

static inline struct held *shelf_at(const struct shelf *shelf, size_t index) {
    return &g_array_index(shelf->records, struct held, index);
}

static inline struct watch *shelf_watch_at(const struct shelf *shelf, size_t index) {
    return g_array_index(shelf->watches, struct watch_entry, index).watch;
}

static inline int64_t held_life_left_us(const struct held *held, int64_t now_us) {
    return held->signed_us + held->record->life_us - now_us;
}

/* The record as it is to be passed on. */
static inline struct record held_record(const struct held *held, int64_t now_us) {
    struct record record = *held->record;
    record.elapsed_us = now_us - held->signed_us;
    return record;
}

/* Adds or renews a peer's watch, or counts it as dropped. */
void shelves_watch(struct shelves *shelves, const struct id *key, const struct contact *peer,
                   uint32_t rank_limit, int64_t life_us, int64_t now_us);
