#include "dht/record_store.h"

#include "base/prefetch.h"

#include <assert.h>

#define WATCH_SWEEP_US (5 * MINUTE_US)

enum { EVICTION_SAMPLES = 32 };

/* How much one peer has stored here, over all keys. */
struct owner_quota {
    struct id_entry peer;
    uint32_t records, watches;
};

static void stored_key_free(void *pointer) {
    struct stored_key *stored = pointer;
    for (size_t i = 0; i < stored->records->len; i++)
        g_free(stored_key_record(stored, i)->record);
    g_array_unref(stored->records);
    g_array_unref(stored->name_ends);
    g_ptr_array_unref(stored->watches);
    g_array_unref(stored->watcher_ends);
    member_leave(&stored->in_all);
    g_free(stored);
}

void record_store_init(struct record_store *store, const uint64_t secret[static 2],
                       struct dht_counters *counters) {
    *store = (struct record_store){.counters = counters};
    id_table_init(&store->by_key, secret, stored_key_free);
    id_table_init(&store->quotas, secret, g_free);
}

void record_store_clear(struct record_store *store) {
    id_table_clear(&store->by_key);
    id_table_clear(&store->quotas);
}

struct stored_key *record_store_find(struct record_store *store, const struct id *key) {
    if (!store->last_found || !id_equal(&store->last_found->key.id, key))
        store->last_found = id_table_find(&store->by_key, key);
    return store->last_found;
}

static struct stored_key *key_for(struct record_store *store, const struct id *key) {
    struct stored_key *stored = record_store_find(store, key);
    if (!stored) {
        stored = g_new(struct stored_key, 1);
        *stored =
            (struct stored_key){.key.id = *key,
                                .in_all = member_of(stored),
                                .records = g_array_new(false, false, sizeof(struct stored_record)),
                                .name_ends = g_array_new(false, false, 1),
                                .watches = g_ptr_array_new_with_free_func(g_free),
                                .watcher_ends = g_array_new(false, false, 1)};
        id_table_add(&store->by_key, &stored->key);
        member_join(&stored->in_all, &store->all);
    }
    return stored;
}

static struct owner_quota *quota_for(struct record_store *store, const struct public_key *key) {
    struct owner_quota *quota = id_table_find(&store->quotas, key);
    if (!quota) {
        quota = g_new(struct owner_quota, 1);
        *quota = (struct owner_quota){.peer.key = *key};
        id_table_add(&store->quotas, &quota->peer);
    }
    return quota;
}

static void free_quota_if_unused(struct record_store *store, struct owner_quota *quota) {
    if (quota->records == 0 && quota->watches == 0)
        id_table_remove(&store->quotas, &quota->peer);
}

static void take_out(struct stored_key *stored, const struct stored_record *held) {
    size_t index = held - stored_key_record(stored, 0);
    g_array_remove_index(stored->records, index);
    g_array_remove_index(stored->name_ends, index);
}

static void remove_record(struct record_store *store, struct stored_key *stored,
                          struct stored_record *held) {
    assert(store->counters->records_held > 0 && held->quota->records > 0);
    store->counters->records_held--;
    held->quota->records--;
    free_quota_if_unused(store, held->quota);
    g_free(held->record);
    take_out(stored, held);
}

/* The index of the next such byte from `index` on, or else the array's length. */
static size_t find_byte(const GArray *bytes, size_t index, uint8_t byte) {
    const char *at =
        index < bytes->len ? memchr(bytes->data + index, byte, bytes->len - index) : NULL;
    return at ? (size_t)(at - bytes->data) : bytes->len;
}

struct stored_record *stored_key_find(const struct stored_key *stored,
                                      const struct record *record) {
    for (size_t i = 0; stored && (i = find_byte(stored->name_ends, i, (uint8_t)record->name)) <
                                     stored->name_ends->len;
         i++) {
        struct stored_record *held = stored_key_record(stored, i);
        if (held->place.name == record->name && record_same(held->record, record))
            return held;
    }
    return NULL;
}

static bool is_after(const struct record_cursor *a, const struct record_cursor *b) {
    if (a->rank != b->rank)
        return a->rank > b->rank;
    return a->created != b->created ? a->created > b->created : a->name > b->name;
}

size_t stored_key_index_after(const struct stored_key *stored, const struct record_cursor *cursor) {
    size_t low = 0;
    for (size_t high = stored->records->len; low < high;) {
        size_t middle = (low + high) / 2;
        if (is_after(&stored_key_record(stored, middle)->place, cursor))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The records under a key that could be evicted for a new record of one owner. */
struct eviction_choice {
    size_t own;
    struct stored_record *expired, *own_withdrawn, *withdrawn, *of_largest_owner;
};

/* A full key is examined at every store, so this usually looks only at a sample. It counts exactly
 * if the owner may be at its own limit. The sample always includes the last record, since
 * withdrawals sort last. */
static struct eviction_choice choose_evictions(const struct stored_key *stored,
                                               const struct owner_quota *quota, int64_t now_us) {
    struct eviction_choice choice = {0};
    uint32_t most = (quota ? quota->records : 0) + 2;
    bool exact = quota && quota->records >= RECORDS_PER_KEY_AND_OWNER_MAX;
    size_t count = stored ? stored->records->len : 0;
    size_t step = exact ? 1 : MAX(count / EVICTION_SAMPLES, 1);
    for (size_t i = (size_t)now_us % step; i + 1 < count + step; i += step) {
        struct stored_record *held = stored_key_record(stored, MIN(i, count - 1));
        bool own = quota && held->quota == quota;
        choice.own += own;
        if (held->place.rank == RANK_WITHDRAWN) {
            struct stored_record **oldest = own ? &choice.own_withdrawn : &choice.withdrawn;
            if (!*oldest || held->heard_us < (*oldest)->heard_us)
                *oldest = held;
        }
        if (stored_record_life_left_us(held, now_us) <= 0)
            choice.expired = held;
        if (held->quota->records >= most) {
            most = held->quota->records;
            choice.of_largest_owner = held;
        }
    }
    return choice;
}

/* A quick test that saves choose_evictions when no limit is close. */
static bool is_near_a_limit(const struct record_store *store, const struct stored_key *stored,
                            const struct owner_quota *quota) {
    return store->counters->records_held >= RECORDS_MAX ||
           (quota && quota->records >= RECORDS_PER_KEY_AND_OWNER_MAX) ||
           (stored && stored->records->len >= RECORDS_PER_KEY_MAX);
}

/* An owner at its own limit can evict only its own withdrawals. Under a full key, any other owner
 * can also evict a record of the owner that holds most, so filling a key does not shut others out
 * of it. */
static bool make_room(struct record_store *store, struct stored_key *stored,
                      const struct public_key *owner, int64_t now_us) {
    const struct owner_quota *quota = id_table_find(&store->quotas, owner);
    if (!is_near_a_limit(store, stored, quota))
        return true;
    struct eviction_choice choice = choose_evictions(stored, quota, now_us);
    bool over_share = choice.own >= RECORDS_PER_KEY_AND_OWNER_MAX ||
                      (quota && quota->records >= RECORDS_PER_OWNER_MAX);
    bool full = store->counters->records_held >= RECORDS_MAX ||
                (stored && stored->records->len >= RECORDS_PER_KEY_MAX);
    if (!over_share && !full)
        return true;
    struct stored_record *victims[] = {choice.own_withdrawn, choice.expired,
                                       choice.of_largest_owner, choice.withdrawn};
    for (size_t i = 0; i < (over_share ? 1 : G_N_ELEMENTS(victims)); i++) {
        if (victims[i]) {
            remove_record(store, stored, victims[i]);
            return true;
        }
    }
    return false;
}

static struct stored_record stored_record_of(const struct record *record, struct owner_quota *quota,
                                             uint64_t created, int64_t now_us) {
    return (struct stored_record){.record = record_copy(record),
                                  .place = {record->rank, created, record->name},
                                  .demands = record->demands,
                                  .quota = quota,
                                  .expires_us = now_us - record->elapsed_us + record->life_us,
                                  .heard_us = now_us};
}

static void insert(struct stored_key *stored, struct stored_record held) {
    size_t index = stored_key_index_after(stored, &held.place);
    uint8_t name_end = (uint8_t)held.place.name;
    g_array_insert_val(stored->records, index, held);
    g_array_insert_val(stored->name_ends, index, name_end);
}

bool record_store_add(struct record_store *store, const struct id *key, const struct record *record,
                      int64_t now_us) {
    if (!make_room(store, record_store_find(store, key), &record->owner, now_us)) {
        store->counters->dropped_full++;
        return false;
    }
    uint64_t created =
        (uint64_t)(2 * WIRE_MICROS_MAX + now_us - record->elapsed_us - record->age_us);
    struct owner_quota *quota = quota_for(store, &record->owner);
    quota->records++;
    store->counters->records_held++;
    assert(store->counters->records_held <= RECORDS_MAX && quota->records <= RECORDS_PER_OWNER_MAX);
    insert(key_for(store, key), stored_record_of(record, quota, created, now_us));
    return true;
}

/* The record keeps its time of creation, so that a refresh does not move it past a reader's
 * cursor. */
void stored_key_replace(struct stored_key *stored, struct stored_record *held,
                        const struct record *record, int64_t now_us) {
    struct stored_record newer = stored_record_of(record, held->quota, held->place.created, now_us);
    g_free(held->record);
    if (newer.place.rank == held->place.rank) {
        *held = newer;
        return;
    }
    take_out(stored, held);
    insert(stored, newer);
}

/* The next watch from `index` on that may be the peer's. */
static size_t find_watcher(const struct stored_key *stored, size_t index, const struct id *peer) {
    return find_byte(stored->watcher_ends, index, peer->bytes[ID_BYTES - 1]);
}

static struct key_watch *watch_of(const struct stored_key *stored, const struct id *peer) {
    for (size_t i = 0; (i = find_watcher(stored, i, peer)) < stored->watches->len; i++)
        if (id_equal(&stored_key_watch(stored, i)->peer.id, peer))
            return stored_key_watch(stored, i);
    return NULL;
}

static struct key_watch *add_watch(struct record_store *store, const struct id *key,
                                   const struct contact *peer) {
    const struct owner_quota *quota = id_table_find(&store->quotas, &peer->key);
    if (store->counters->watches_held >= WATCHES_MAX ||
        (quota && quota->watches >= WATCHES_PER_PEER_MAX))
        return NULL;
    struct stored_key *stored = key_for(store, key);
    struct key_watch *watch = g_new(struct key_watch, 1);
    *watch = (struct key_watch){.peer = *peer, .quota = quota_for(store, &peer->key)};
    watch->quota->watches++;
    store->counters->watches_held++;
    g_ptr_array_add(stored->watches, watch);
    g_array_append_val(stored->watcher_ends, peer->id.bytes[ID_BYTES - 1]);
    return watch;
}

void record_store_watch(struct record_store *store, const struct id *key,
                        const struct contact *peer, uint32_t rank_limit, struct demands demands_max,
                        int64_t life_us, int64_t now_us) {
    const struct stored_key *stored = record_store_find(store, key);
    struct key_watch *watch = stored ? watch_of(stored, &peer->id) : NULL;
    if (!watch)
        watch = add_watch(store, key, peer);
    if (!watch) {
        store->counters->dropped_full++;
        return;
    }
    if (watch->rank_limit != rank_limit)
        rate_limit_spend(&watch->wakes, now_us, 0); /* It goes to the back of the order. */
    watch->peer.address = peer->address;
    watch->rank_limit = MIN(rank_limit, RANK_WITHDRAWN);
    watch->demands_max = demands_max;
    watch->told_of_move = false;
    watch->renewed_us = now_us;
    watch->expires_us = now_us + MIN(life_us, WATCH_LIFE_MAX_US);
}

static void sweep_watches(struct record_store *store, struct stored_key *stored, int64_t now_us) {
    stored->watches_swept_us = now_us;
    for (size_t i = stored->watches->len; i-- > 0;) {
        struct key_watch *watch = stored_key_watch(stored, i);
        if (watch->expires_us > now_us)
            continue;
        assert(store->counters->watches_held > 0 && watch->quota->watches > 0);
        store->counters->watches_held--;
        watch->quota->watches--;
        free_quota_if_unused(store, watch->quota);
        g_ptr_array_remove_index_fast(stored->watches, i);
        g_array_remove_index_fast(stored->watcher_ends, i);
    }
}

void record_store_sweep(struct record_store *store, int64_t now_us) {
    store->last_found = NULL;
    EACH_MEMBER (struct stored_key, stored, &store->all) {
        for (size_t i = stored->records->len; i-- > 0;)
            if (stored_record_life_left_us(stored_key_record(stored, i), now_us) <= 0)
                remove_record(store, stored, stored_key_record(stored, i));
        if (now_us - stored->watches_swept_us >= WATCH_SWEEP_US)
            sweep_watches(store, stored, now_us);
        if (stored->records->len == 0 && stored->watches->len == 0)
            id_table_remove(&store->by_key, &stored->key);
    }
}

bool stored_key_prefetch(const struct stored_key *stored, const struct id *peer, unsigned step) {
    enum { WATCHERS = 256 }; /* As many as a shard has. */
    if (step == 0) {
        prefetch(stored, sizeof *stored);
        return true;
    }
    if (step == 1) {
        prefetch(stored->records, sizeof *stored->records);
        prefetch(stored->watches, sizeof *stored->watches);
        prefetch(stored->watcher_ends, sizeof *stored->watcher_ends);
        return true;
    }
    if (step == 2) {
        prefetch(stored->records->data, sizeof(struct stored_record));
        prefetch(stored->watcher_ends->data, WATCHERS);
        return true;
    }
    size_t index = find_watcher(stored, 0, peer);
    if (index < stored->watches->len)
        prefetch(stored_key_watch(stored, index), sizeof(struct key_watch));
    return false;
}
