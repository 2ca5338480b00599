#include "dht/holder.h"

#include "base/prefetch.h"
#include "dht/distance.h"
#include "dht/lookup.h"
#include "dht/record_store.h"
#include "dht/replica_set.h"

#include <stdlib.h>

#define SWEEP_US (30 * SECOND_US)
#define REPLICATE_AFTER_US (10 * MINUTE_US)
/* With less life left, a record is soon stored again by its owner, or gone. */
#define REPLICATED_LIFE_MIN_US (25 * MINUTE_US)
#define TRANSIT_US SECOND_US /* Taken off each copy's life, to cover its time in transit. */
#define COPY_INTERVAL_US (10 * MILLISECOND_US)
#define WAKE_INTERVAL_US (10 * MILLISECOND_US)
#define WAKE_TAKES_US SECOND_US /* By then, a watcher that has found work has said so. */

enum { WAKE_BURST = 100, COPY_BURST = 512, HANDOVER_MAX = 64, HANDING_HOLDERS = 2 };
enum { RECORDS_PER_SWEEP = 64, SWEEP_GAPS_MAX = 8 };

struct holdings {
    struct record_store store;
    struct rate_limit copies;
    struct timer sweep_timer;
};

void holder_clear(struct holder *holder) {
    if (!holder->holdings)
        return;
    timer_stop(holder->node->env, &holder->holdings->sweep_timer);
    record_store_clear(&holder->holdings->store);
    g_clear_pointer(&holder->holdings, g_free);
}

static const GQueue *all_keys(const struct holder *holder) {
    static const GQueue none = G_QUEUE_INIT;
    return holder->holdings ? &holder->holdings->store.all : &none;
}

static struct stored_key *find_key(const struct holder *holder, const struct id *key) {
    return holder->holdings ? record_store_find(&holder->holdings->store, key) : NULL;
}

/* Replication. */

static bool may_copy(const struct holder *holder) {
    return rate_limit_wait_us(&holder->holdings->copies, env_now(holder->node->env),
                              COPY_INTERVAL_US, COPY_BURST) == 0;
}

static void send_copy(struct holder *holder, const struct contact *to,
                      const struct stored_key *stored, const struct stored_record *held) {
    int64_t arrival_us = env_now(holder->node->env) + TRANSIT_US;
    if (stored_record_life_left_us(held, arrival_us) <= 0)
        return;
    struct datagram copy = {.type = DATAGRAM_STORE,
                            .key = stored->key.id,
                            .store.record = stored_record_to_send(held, arrival_us)};
    rate_limit_spend(&holder->holdings->copies, env_now(holder->node->env), COPY_INTERVAL_US);
    rpc_ask(holder->rpc, to, &copy, 0, NULL, NULL);
}

/* Copies to the other holders each record that nobody has stored here lately. Receiving a copy
 * counts as such a store, so usually only the first holder to sweep does the work. */
static void replicate(struct holder *holder, const struct stored_key *stored) {
    for (size_t i = 0; i < stored->records->len && may_copy(holder); i++) {
        struct stored_record *held = stored_key_record(stored, i);
        if (env_now(holder->node->env) - held->heard_us < REPLICATE_AFTER_US ||
            stored_record_life_left_us(held, env_now(holder->node->env)) < REPLICATED_LIFE_MIN_US)
            continue;
        held->heard_us = env_now(holder->node->env);
        const struct routing_entry *closest[DHT_K_MAX];
        size_t k = holder->node->table.k;
        bool is_holder = routing_count_closer_than_self(&holder->node->table, &stored->key.id) < k;
        size_t count =
            routing_closest(&holder->node->table, &stored->key.id, closest, k - is_holder);
        for (size_t j = 0; j < count; j++)
            send_copy(holder, routing_contact(&holder->node->table, closest[j]), stored, held);
    }
}

static void sweep(void *owner) {
    struct holder *holder = owner;
    record_store_sweep(&holder->holdings->store, env_now(holder->node->env));
    EACH_MEMBER (const struct stored_key, stored, all_keys(holder))
        replicate(holder, stored);
    /* A sweep reads every record, so a holder of many sweeps less often. */
    int64_t gap_us =
        SWEEP_US * MIN(1 + holder->node->counters.records_held / RECORDS_PER_SWEEP, SWEEP_GAPS_MAX);
    if (all_keys(holder)->length > 0)
        timer_start(holder->node->env, &holder->holdings->sweep_timer,
                    gap_us / 2 + (int64_t)env_random_below(holder->node->env, gap_us));
    else
        holder_clear(holder);
}

static struct record_store *open_store(struct holder *holder) {
    if (!holder->holdings) {
        holder->holdings = g_new0(struct holdings, 1);
        record_store_init(&holder->holdings->store, holder->node->secret, &holder->node->counters);
        holder->holdings->sweep_timer = timer_of(sweep, holder);
        timer_start(holder->node->env, &holder->holdings->sweep_timer, SWEEP_US);
    }
    return &holder->holdings->store;
}

static void tell_watchers_of_move(struct holder *holder, const struct stored_key *stored) {
    for (size_t i = 0; i < stored->watches->len; i++) {
        struct key_watch *watch = stored_key_watch(stored, i);
        if (!watch->told_of_move && watch->expires_us > env_now(holder->node->env) &&
            !local_node_is(holder->node, &watch->peer))
            rpc_send(holder->rpc, &watch->peer,
                     &(struct datagram){.type = DATAGRAM_MOVED, .key = stored->key.id});
        watch->told_of_move = true;
    }
}

void holder_on_contact(struct holder *holder, const struct contact *peer) {
    size_t handed = 0;
    EACH_MEMBER (const struct stored_key, stored, all_keys(holder)) {
        size_t closer = routing_count_closer(&holder->node->table, &stored->key.id, &peer->id);
        if (closer >= holder->node->table.k)
            continue;
        bool is_closer = distance_order(&stored->key.id, &peer->id, &holder->node->env->id) < 0;
        if (is_closer || closer + 1 < WATCHED_HOLDERS)
            tell_watchers_of_move(holder, stored);
        if (routing_count_closer_than_self(&holder->node->table, &stored->key.id) - is_closer >=
            HANDING_HOLDERS)
            continue;
        for (size_t i = 0; i < stored->records->len && handed++ < HANDOVER_MAX && may_copy(holder);
             i++)
            send_copy(holder, peer, stored, stored_key_record(stored, i));
    }
}

/* Waking. */

/* Watchers with the highest rank limit come first, and among them those that have waited longest. A
 * limit counts in full only for a watcher that was last woken before `*keen_before_us`. */
static int wake_order(const void *left, const void *right, void *keen_before_us) {
    const struct key_watch *a = *(struct key_watch *const *)left,
                           *b = *(struct key_watch *const *)right;
    int64_t before_us = *(const int64_t *)keen_before_us;
    int limit_a = MIN(a->rank_limit, a->wakes.drained_us < before_us ? INT_MAX : RANK_ORDINARY);
    int limit_b = MIN(b->rank_limit, b->wakes.drained_us < before_us ? INT_MAX : RANK_ORDINARY);
    if (limit_a != limit_b)
        return limit_b - limit_a;
    if (a->wakes.drained_us != b->wakes.drained_us)
        return a->wakes.drained_us < b->wakes.drained_us ? -1 : 1;
    return id_order(&a->peer.id, &b->peer.id, NULL);
}

/* Puts the `wanted` that come first at the front, in order. */
static void sort_first(struct key_watch **watches, uint32_t count, uint32_t wanted,
                       int64_t keen_before_us) {
    if (wanted > g_bit_storage(count)) {
        qsort_r(watches, count, sizeof *watches, wake_order, &keen_before_us);
        return;
    }
    for (uint32_t place = 0; place < wanted; place++) {
        for (uint32_t i = place + 1; i < count; i++) {
            struct key_watch *watch = watches[i];
            if (wake_order(&watch, &watches[place], &keen_before_us) < 0) {
                watches[i] = watches[place];
                watches[place] = watch;
            }
        }
    }
}

static void wake_watchers(struct holder *holder, const struct stored_key *stored,
                          const struct datagram *store, struct datagram *reply) {
    if (!stored || stored->watches->len == 0 || record_withdrawn(&store->store.record))
        return;
    int64_t now_us = env_now(holder->node->env);
    struct key_watch **wanting = g_new(struct key_watch *, stored->watches->len);
    uint32_t count = 0, wakeable = 0;
    for (size_t i = 0; i < stored->watches->len; i++) {
        struct key_watch *watch = stored_key_watch(stored, i);
        if (store->store.record.rank >= watch->rank_limit ||
            !demands_within(&store->store.record.demands, &watch->demands_max) ||
            watch->expires_us <= now_us)
            continue;
        count++;
        if (rate_limit_wait_us(&watch->wakes, now_us, WAKE_INTERVAL_US, WAKE_BURST) == 0)
            wanting[wakeable++] = watch;
    }
    uint32_t woken = MIN(MIN(store->store.wake, WAKES_PER_STORE_MAX), wakeable);
    if (woken < count)
        sort_first(wanting, wakeable, woken,
                   store->store.keenest_first ? now_us - WAKE_TAKES_US : INT64_MIN);
    struct datagram wake = {.type = DATAGRAM_WAKE, .key = store->key, .store = store->store};
    for (uint32_t i = 0; i < woken; i++) {
        rate_limit_spend(&wanting[i]->wakes, now_us, WAKE_INTERVAL_US);
        rpc_send(holder->rpc, &wanting[i]->peer, &wake);
    }
    g_free(wanting);
    holder->node->counters.wakes_sent += woken;
    reply->stored.woken = woken;
    reply->stored.waiting = count - woken;
}

/* Requests. */

static void answer(struct holder *holder, const struct contact *to, const struct datagram *request,
                   struct datagram *reply) {
    reply->closer = routing_count_closer_than_self(&holder->node->table, &request->key);
    rpc_reply(holder->rpc, to, request, reply);
}

/* A second copy of a version is ignored, so it can neither extend nor cut the record's life. Only a
 * STORE from the record's owner wakes watchers, and it does so even if there is no room for the
 * record. */
void holder_on_store(struct holder *holder, const struct contact *from,
                     const struct datagram *request) {
    const struct record *record = &request->store.record;
    bool from_owner = public_key_equal(&from->key, &record->owner);
    struct stored_key *stored = find_key(holder, &request->key);
    struct stored_record *held = stored_key_find(stored, record);
    struct datagram reply = {.stored.kept = false};
    if (held && held->record->sequence > record->sequence) {
        holder->node->counters.dropped_stale++;
    } else if (held && held->record->sequence == record->sequence && !from_owner) {
        held->heard_us = env_now(holder->node->env);
        reply.stored.kept = true;
    } else if (local_node_check_record(holder->node, from, &request->key, record)) {
        if (from_owner)
            wake_watchers(holder, stored, request, &reply);
        if (held)
            stored_key_replace(stored, held, record, env_now(holder->node->env));
        reply.stored.kept = held || record_store_add(open_store(holder), &request->key, record,
                                                     env_now(holder->node->env));
    }
    answer(holder, from, request, &reply);
}

static bool is_known_to(const struct datagram *search, const struct record *record) {
    struct version_digest digest = version_digest(record_version(record), search->salt);
    for (size_t at = 0; at < search->payload.size; at += sizeof digest)
        if (memcmp(search->payload.data + at, &digest, sizeof digest) == 0)
            return true;
    return false;
}

/* Takes the live records from `index` on that `request` wants, for as long as they fit. */
static void fill_page(const struct stored_key *stored, size_t index, const struct datagram *request,
                      int64_t now_us, struct wire page, struct datagram *reply) {
    bool search = request->type == DATAGRAM_SEARCH;
    for (; index < stored->records->len; index++) {
        const struct stored_record *held = stored_key_record(stored, index);
        if (!search && held->place.rank >= request->find.rank_limit)
            return;
        if ((search ? is_known_to(request, held->record)
                    : !demands_within(&held->demands, &request->find.demands_max)) ||
            stored_record_life_left_us(held, now_us) <= 0)
            continue;
        struct record record = stored_record_to_send(held, now_us);
        record_wire(&page, &record);
        reply->values.more = page.failed;
        if (page.failed)
            return;
        reply->page = wire_so_far(&page);
        reply->values.last = held->place;
    }
}

void holder_on_find_value(struct holder *holder, const struct contact *from,
                          const struct datagram *request) {
    uint8_t page[PAGE_BYTES_MAX];
    uint64_t token = local_node_token(holder->node, from);
    bool verified = local_node_is(holder->node, from) || request->token == token;
    struct datagram reply = {.token = token, .values.verified = verified};
    if (verified && request->find.watch_us > 0)
        record_store_watch(open_store(holder), &request->key, from, request->find.rank_limit,
                           request->find.demands_max, request->find.watch_us,
                           env_now(holder->node->env));
    const struct stored_key *stored = find_key(holder, &request->key);
    if (verified && stored)
        fill_page(stored, stored_key_index_after(stored, &request->find.after), request,
                  env_now(holder->node->env), wire_writer(page, sizeof page), &reply);
    answer(holder, from, request, &reply);
}

void holder_on_search(struct holder *holder, const struct contact *from,
                      const struct datagram *request) {
    uint8_t buffer[SEARCH_REPLY_BYTES_MAX];
    struct datagram reply = {
        .payload = lookup_referrals(&holder->node->table, from, &request->key, DHT_K_MAX, buffer)};
    size_t used = reply.payload.size;
    const struct stored_key *stored = find_key(holder, &request->key);
    if (stored)
        fill_page(stored, 0, request, env_now(holder->node->env),
                  wire_writer(buffer + used, sizeof buffer - used), &reply);
    rpc_reply(holder->rpc, from, request, &reply);
}

bool holder_has(const struct holder *holder, const struct id *key) {
    const struct stored_key *stored = find_key(holder, key);
    return stored && stored->records->len > 0;
}

void holder_visit_watchers(const struct holder *holder, dht_contact_visitor *visit, void *owner) {
    GTree *visited = g_tree_new_with_data(id_order, NULL);
    EACH_MEMBER (const struct stored_key, stored, all_keys(holder)) {
        for (size_t i = 0; i < stored->watches->len; i++) {
            struct key_watch *watch = stored_key_watch(stored, i);
            struct id *id = &watch->peer.id;
            if (watch->expires_us <= env_now(holder->node->env) ||
                local_node_is(holder->node, &watch->peer) ||
                routing_find(&holder->node->table, id) || g_tree_lookup(visited, id))
                continue;
            g_tree_insert(visited, id, watch);
            visit(owner, &(struct dht_contact_view){
                             .contact = watch->peer,
                             .bucket = shared_bits(&holder->node->env->id, id),
                             .silent_us = env_now(holder->node->env) - watch->renewed_us,
                             .only_watches = true});
        }
    }
    g_tree_destroy(visited);
}

bool holder_prefetch(const struct holder *holder, const struct id *from, unsigned step) {
    if (step == 0) {
        prefetch(holder->holdings, sizeof *holder->holdings);
        return holder->holdings != NULL;
    }
    const struct stored_key *stored = holder->holdings->store.last_found;
    return stored && stored_key_prefetch(stored, from, step - 1);
}
