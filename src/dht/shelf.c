#include "dht/shelf.h"

#include "dht/metric.h"

#define WATCH_SWEEP_US (5 * MINUTE_US)

enum { CENSUS_SAMPLES = 32 };

/* What one peer has here, over all keys. */
struct tenant {
    struct id_entry peer;
    uint32_t records, watches;
};

static void shelf_free(void *pointer) {
    struct shelf *shelf = pointer;
    for (size_t i = 0; i < shelf->records->len; i++)
        g_free(shelf_at(shelf, i)->record);
    g_array_unref(shelf->records);
    for (size_t i = 0; i < shelf->watches->len; i++)
        g_free(shelf_watch_at(shelf, i));
    g_array_unref(shelf->watches);
    member_leave(&shelf->in_all);
    g_free(shelf);
}

void shelves_init(struct shelves *shelves, const uint64_t secret[static 2],
                  struct dht_counters *counters) {
    *shelves = (struct shelves){.counters = counters};
    id_table_init(&shelves->by_key, secret, shelf_free);
    id_table_init(&shelves->tenants, secret, g_free);
}

void shelves_clear(struct shelves *shelves) {
    id_table_clear(&shelves->by_key);
    id_table_clear(&shelves->tenants);
}

struct shelf *shelves_find(struct shelves *shelves, const struct id *key) {
    if (!shelves->last_found || !id_equal(&shelves->last_found->key.id, key))
        shelves->last_found = id_table_find(&shelves->by_key, key);
    return shelves->last_found;
}

static struct shelf *shelf_for(struct shelves *shelves, const struct id *key) {
    struct shelf *shelf = shelves_find(shelves, key);
    if (!shelf) {
        shelf = g_new(struct shelf, 1);
        *shelf = (struct shelf){.key.id = *key,
                                .in_all = member_of(shelf),
                                .records = g_array_new(false, false, sizeof(struct held)),
                                .watches = g_array_new(false, false, sizeof(struct watch_entry))};
        id_table_add(&shelves->by_key, &shelf->key);
        member_join(&shelf->in_all, &shelves->all);
    }
    return shelf;
}

static struct tenant *tenant_for(struct shelves *shelves, const struct public_key *key) {
    struct tenant *tenant = id_table_find(&shelves->tenants, key);
    if (!tenant) {
        tenant = g_new(struct tenant, 1);
        *tenant = (struct tenant){.peer.key = *key};
        id_table_add(&shelves->tenants, &tenant->peer);
    }
    return tenant;
}

static void forget_if_gone(struct shelves *shelves, struct tenant *tenant) {
    if (tenant->records == 0 && tenant->watches == 0)
        id_table_remove(&shelves->tenants, &tenant->peer);
}

static void remove_record(struct shelves *shelves, struct shelf *shelf, struct held *held) {
    shelves->counters->records_held--;
    held->tenant->records--;
    forget_if_gone(shelves, held->tenant);
    g_free(held->record);
    g_array_remove_index(shelf->records, held - shelf_at(shelf, 0));
}

struct held *shelf_version_of(const struct shelf *shelf, const struct record *record) {
    for (size_t i = 0; shelf && i < shelf->records->len; i++)
        if (shelf_at(shelf, i)->place.name == record->name &&
            record_same(shelf_at(shelf, i)->record, record))
            return shelf_at(shelf, i);
    return NULL;
}

static bool is_after(const struct cursor *a, const struct cursor *b) {
    if (a->rank != b->rank)
        return a->rank > b->rank;
    return a->birth != b->birth ? a->birth > b->birth : a->name > b->name;
}

size_t shelf_index_after(const struct shelf *shelf, const struct cursor *cursor) {
    size_t low = 0;
    for (size_t high = shelf->records->len; low < high;) {
        size_t middle = (low + high) / 2;
        if (is_after(&shelf_at(shelf, middle)->place, cursor))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* What a shelf could give up for a new record of one tenant's. */
struct census {
    size_t own;
    struct held *expired, *own_withdrawn, *withdrawn, *greediest;
};

/* Only a tenant that may be at its own limit needs an exact count. For the rest a sample will do,
 * since a full shelf is asked at every store. It ends with the last record: withdrawals lie there.
 */
static struct census take_census(const struct shelf *shelf, const struct tenant *tenant,
                                 int64_t now_us) {
    struct census census = {0};
    uint32_t most = (tenant ? tenant->records : 0) + 2;
    bool exact = tenant && tenant->records >= RECORDS_PER_KEY_AND_OWNER_MAX;
    size_t count = shelf ? shelf->records->len : 0;
    size_t step = exact ? 1 : MAX(count / CENSUS_SAMPLES, 1);
    for (size_t i = (size_t)now_us % step; i + 1 < count + step; i += step) {
        struct held *held = shelf_at(shelf, MIN(i, count - 1));
        bool own = tenant && held->tenant == tenant;
        census.own += own;
        if (held->place.rank == RANK_WITHDRAWN) {
            struct held **oldest = own ? &census.own_withdrawn : &census.withdrawn;
            if (!*oldest || held->heard_us < (*oldest)->heard_us)
                *oldest = held;
        }
        if (held_life_left_us(held, now_us) <= 0)
            census.expired = held;
        if (held->tenant->records >= most) {
            most = held->tenant->records;
            census.greediest = held;
        }
    }
    return census;
}

/* Whether a limit may be in reach, which it takes a census to tell. */
static bool is_crowded(const struct shelves *shelves, const struct shelf *shelf,
                       const struct tenant *tenant) {
    return shelves->counters->records_held >= RECORDS_MAX ||
           (tenant && tenant->records >= RECORDS_PER_KEY_AND_OWNER_MAX) ||
           (shelf && shelf->records->len >= RECORDS_PER_KEY_MAX);
}

/* An owner at its own limit can displace only its own withdrawals. On a full shelf it also
 * displaces whoever holds most, so that filling a key does not shut others out of it. */
static bool make_room(struct shelves *shelves, struct shelf *shelf, const struct public_key *owner,
                      int64_t now_us) {
    const struct tenant *tenant = id_table_find(&shelves->tenants, owner);
    if (!is_crowded(shelves, shelf, tenant))
        return true;
    struct census census = take_census(shelf, tenant, now_us);
    bool over_share = census.own >= RECORDS_PER_KEY_AND_OWNER_MAX ||
                      (tenant && tenant->records >= RECORDS_PER_OWNER_MAX);
    bool full = shelves->counters->records_held >= RECORDS_MAX ||
                (shelf && shelf->records->len >= RECORDS_PER_KEY_MAX);
    if (!over_share && !full)
        return true;
    struct held *victims[] = {census.own_withdrawn, census.expired, census.greediest,
                              census.withdrawn};
    for (size_t i = 0; i < (over_share ? 1 : G_N_ELEMENTS(victims)); i++) {
        if (victims[i]) {
            remove_record(shelves, shelf, victims[i]);
            return true;
        }
    }
    return false;
}

static struct held held_of(const struct record *record, struct tenant *tenant, uint64_t birth,
                           int64_t now_us) {
    return (struct held){.record = record_copy(record),
                         .place = {record->rank, birth, record->name},
                         .tenant = tenant,
                         .signed_us = now_us - record->elapsed_us,
                         .heard_us = now_us};
}

static void insert(struct shelf *shelf, struct held held) {
    g_array_insert_val(shelf->records, shelf_index_after(shelf, &held.place), held);
}

bool shelves_add(struct shelves *shelves, const struct id *key, const struct record *record,
                 int64_t now_us) {
    if (!make_room(shelves, shelves_find(shelves, key), &record->owner, now_us)) {
        shelves->counters->dropped_full++;
        return false;
    }
    uint64_t birth = (uint64_t)(2 * WIRE_MICROS_MAX + now_us - record->elapsed_us - record->age_us);
    struct tenant *tenant = tenant_for(shelves, &record->owner);
    tenant->records++;
    shelves->counters->records_held++;
    insert(shelf_for(shelves, key), held_of(record, tenant, birth, now_us));
    return true;
}

/* It keeps its birth, so that a refresh does not slip past a reader's cursor. */
void shelf_replace(struct shelf *shelf, struct held *held, const struct record *record,
                   int64_t now_us) {
    struct held newer = held_of(record, held->tenant, held->place.birth, now_us);
    g_free(held->record);
    if (newer.place.rank == held->place.rank) {
        *held = newer;
        return;
    }
    g_array_remove_index(shelf->records, held - shelf_at(shelf, 0));
    insert(shelf, newer);
}

/* The index of the peer's watch, or else of where it belongs. */
static size_t watch_index(const struct shelf *shelf, const struct id *peer) {
    const struct watch_entry *entries = (const struct watch_entry *)shelf->watches->data;
    size_t low = 0;
    for (size_t high = shelf->watches->len; low < high;) {
        size_t middle = (low + high) / 2;
        bool before = entries[middle].head != id_head(peer)
                          ? entries[middle].head < id_head(peer)
                          : id_order(&entries[middle].watch->peer.id, peer, NULL) < 0;
        low = before ? middle + 1 : low;
        high = before ? high : middle;
    }
    return low;
}

static struct watch *watch_of(const struct shelf *shelf, const struct id *peer) {
    size_t index = watch_index(shelf, peer);
    struct watch *watch = index < shelf->watches->len ? shelf_watch_at(shelf, index) : NULL;
    return watch && id_equal(&watch->peer.id, peer) ? watch : NULL;
}

static struct watch *add_watch(struct shelves *shelves, const struct id *key,
                               const struct contact *peer) {
    const struct tenant *tenant = id_table_find(&shelves->tenants, &peer->key);
    if (shelves->counters->watches_held >= WATCHES_MAX ||
        (tenant && tenant->watches >= WATCHES_PER_PEER_MAX))
        return NULL;
    struct shelf *shelf = shelf_for(shelves, key);
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){.peer = *peer, .tenant = tenant_for(shelves, &peer->key)};
    watch->tenant->watches++;
    shelves->counters->watches_held++;
    struct watch_entry entry = {id_head(&peer->id), watch};
    g_array_insert_val(shelf->watches, watch_index(shelf, &peer->id), entry);
    return watch;
}

void shelves_watch(struct shelves *shelves, const struct id *key, const struct contact *peer,
                   uint32_t rank_limit, int64_t life_us, int64_t now_us) {
    const struct shelf *shelf = shelves_find(shelves, key);
    struct watch *watch = shelf ? watch_of(shelf, &peer->id) : NULL;
    if (!watch)
        watch = add_watch(shelves, key, peer);
    if (!watch) {
        shelves->counters->dropped_full++;
        return;
    }
    if (watch->rank_limit != rank_limit)
        pace_spend(&watch->wakes, now_us, 0); /* It joins the back of its new queue. */
    watch->peer.address = peer->address;
    watch->rank_limit = MIN(rank_limit, RANK_WITHDRAWN);
    watch->told_of_move = false;
    watch->renewed_us = now_us;
    watch->expires_us = now_us + MIN(life_us, WATCH_LIFE_MAX_US);
}

static void sweep_watches(struct shelves *shelves, struct shelf *shelf, int64_t now_us) {
    shelf->watches_swept_us = now_us;
    for (size_t i = shelf->watches->len; i-- > 0;) {
        struct watch *watch = shelf_watch_at(shelf, i);
        if (watch->expires_us > now_us)
            continue;
        shelves->counters->watches_held--;
        watch->tenant->watches--;
        forget_if_gone(shelves, watch->tenant);
        g_free(watch);
        g_array_remove_index(shelf->watches, i);
    }
}

void shelves_sweep(struct shelves *shelves, int64_t now_us) {
    shelves->last_found = NULL;
    EACH_MEMBER (struct shelf, shelf, &shelves->all) {
        for (size_t i = shelf->records->len; i-- > 0;)
            if (held_life_left_us(shelf_at(shelf, i), now_us) <= 0)
                remove_record(shelves, shelf, shelf_at(shelf, i));
        if (now_us - shelf->watches_swept_us >= WATCH_SWEEP_US)
            sweep_watches(shelves, shelf, now_us);
        if (shelf->records->len == 0 && shelf->watches->len == 0)
            id_table_remove(&shelves->by_key, &shelf->key);
    }
}
