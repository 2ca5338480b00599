#include "dht/replica_set.h"

#include "dht/distance.h"

#include <assert.h>

/* Holders' replies keep a set current while it is in use, but not while it is unused. */
#define LOOKUP_AGAIN_US HOUR_US
#define UNUSED_STALE_US (15 * MINUTE_US)
#define GAP_MIN_US (20 * MILLISECOND_US)
#define GAP_MAX_US MINUTE_US
#define CHANGE_INTERVAL_US (250 * MILLISECOND_US)
#define FLAP_INTERVAL_US (30 * SECOND_US)

enum { CHANGE_BURST = 64, FLAP_BURST = 4, UNUSED_SETS_MAX = 64, MOVE_SPREAD_ROUND_TRIPS = 20 };

static void set_free(void *pointer) {
    struct replica_set *set = pointer;
    assert(set->users.length == 0);
    if (set->lookup)
        lookup_cancel(set->lookup);
    timer_stop(set->sets->node->env, &set->lookup_timer);
    timer_stop(set->sets->node->env, &set->change_timer);
    member_leave(&set->in_unused);
    g_free(set);
}

void replica_sets_clear(struct replica_sets *sets) {
    g_clear_pointer(&sets->by_key, g_tree_destroy);
}

/* Calls only one user in each turn, because its callback may remove any user, or the whole set. */
static void tell_next_user(void *owner) {
    struct replica_set *set = owner;
    for (GList *link = set->users.head; link; link = link->next) {
        struct replica_set_user *user = link->data;
        if (user->version != set->version && set->count > 0) {
            user->version = set->version;
            timer_start(set->sets->node->env, &set->change_timer, 0);
            user->on_change(user->owner);
            return;
        }
    }
}

static void announce_limited(struct replica_set *set, struct rate_limit *limit, int64_t interval_us,
                             int64_t burst) {
    struct env *env = set->sets->node->env;
    int64_t wait_us = rate_limit_wait_us(limit, env_now(env), interval_us, burst);
    set->version++;
    if (timer_running(&set->change_timer) && set->change_timer.due_us <= env_now(env) + wait_us)
        return;
    timer_start(env, &set->change_timer, wait_us);
    rate_limit_spend(limit, env_now(env), interval_us);
}

/* Rate-limited, because a holder can fake changes, and each one makes the users store or read
 * again. */
static void announce_change(struct replica_set *set) {
    announce_limited(set, &set->changes, CHANGE_INTERVAL_US, CHANGE_BURST);
}

/* A holder has failed or come back. On a lossy network, the reads that follow make still more
 * holders seem to fail, so this has a much lower rate limit. */
static void announce_flap(struct replica_set *set) {
    announce_limited(set, &set->flaps, FLAP_INTERVAL_US, FLAP_BURST);
}

static struct replica *holder_with(struct replica_set *set, const struct id *id) {
    for (uint32_t i = 0; i < set->count; i++)
        if (id_equal(&set->holders[i].found.contact.id, id))
            return &set->holders[i];
    return NULL;
}

static void remove_holder(struct replica_set *set, struct replica *holder) {
    assert(holder >= set->holders && holder < set->holders + set->count);
    set->count--;
    memmove(holder, holder + 1, (size_t)(set->holders + set->count - holder) * sizeof *holder);
}

/* Returns whether the holders have changed. */
static bool add_if_closer(struct replica_set *set, const struct contact *peer) {
    struct replica *known = holder_with(set, &peer->id);
    if (known && address_equal(&known->found.contact.address, &peer->address))
        return false;
    if (known)
        remove_holder(set, known);
    uint32_t k = set->sets->node->table.k, at = 0;
    while (at < set->count &&
           distance_order(&set->key, &set->holders[at].found.contact.id, &peer->id) < 0)
        at++;
    if (at == k)
        return false;
    set->count = MIN(set->count + 1, k);
    memmove(set->holders + at + 1, set->holders + at, (set->count - at - 1) * sizeof *set->holders);
    set->holders[at] = (struct replica){.found.contact = *peer};
    return true;
}

/* An unreachable node stays a holder only if the set has no other. */
static bool drop_if_unreachable(struct replica_set *set, const struct id *id,
                                enum dht_reach reach) {
    struct replica *holder = holder_with(set, id);
    if (!holder || reach != DHT_UNREACHABLE || set->count == 1)
        return false;
    remove_holder(set, holder);
    return true;
}

/* A holder that the lookup missed stays until it fails or a closer one takes its place. */
static void on_found(void *owner, const struct lookup_result *closest, size_t count) {
    struct replica_set *set = owner;
    const struct contact self = local_node_contact(set->sets->node);
    bool changed = count == 0 && set->count == 0 && add_if_closer(set, &self);
    for (size_t i = 0; i < count; i++) {
        changed |= add_if_closer(set, &closest[i].contact);
        struct replica *holder = holder_with(set, &closest[i].contact.id);
        if (holder)
            holder->found.token = closest[i].token;
    }
    changed |= drop_if_unreachable(set, &self.id, local_node_reach(set->sets->node));
    set->lookup = NULL;
    set->stale = false;
    set->lookups++;
    set->looked_up_us = env_now(set->sets->node->env);
    if (changed || set->moved)
        announce_change(set);
    set->moved = false;
}

static void look_up(void *owner) {
    struct replica_set *set = owner;
    if (set->lookup) /* It may be out of date already, so another follows. */
        timer_start(set->sets->node->env, &set->lookup_timer, rpc_timeout_us(set->sets->rpc));
    else
        set->lookup = lookup_start(set->sets->lookups, &set->key, LOOKUP_FAST, on_found, set);
}

/* Any holder can cause a lookup, so the gaps between them double while the causes keep coming. */
static void schedule_lookup(struct replica_set *set, int64_t delay_us) {
    int64_t since_us = env_now(set->sets->node->env) - set->looked_up_us;
    if (set->users.length == 0) {
        set->stale = true;
    } else if (!timer_running(&set->lookup_timer)) {
        bool calm = since_us > 4 * set->gap_us + 10 * SECOND_US;
        set->gap_us = calm ? GAP_MIN_US : CLAMP(2 * set->gap_us, GAP_MIN_US, GAP_MAX_US);
        timer_start(set->sets->node->env, &set->lookup_timer,
                    MAX(set->gap_us - since_us, delay_us));
    }
}

bool replica_set_ready(struct replica_set *set) {
    bool old = env_now(set->sets->node->env) - set->looked_up_us > LOOKUP_AGAIN_US;
    if ((set->count == 0 || old || set->stale) && !set->lookup)
        look_up(set);
    return set->count > 0;
}

static struct replica_set *set_at(const struct replica_sets *sets, const struct id *key) {
    return sets->by_key ? g_tree_lookup(sets->by_key, key) : NULL;
}

static GTreeNode *first_set(const struct replica_sets *sets) {
    return sets->by_key ? g_tree_node_first(sets->by_key) : NULL;
}

static struct replica_set *set_new(struct replica_sets *sets, const struct id *key) {
    if (!sets->by_key)
        sets->by_key = g_tree_new_full(id_order, NULL, NULL, set_free);
    while (sets->unused.length > UNUSED_SETS_MAX)
        g_tree_remove(sets->by_key, &((struct replica_set *)sets->unused.head->data)->key);
    struct replica_set *set = g_malloc(sizeof *set + sets->node->table.k * sizeof *set->holders);
    *set = (struct replica_set){.sets = sets,
                                .in_unused = member_of(set),
                                .key = *key,
                                .lookup_timer = timer_of(look_up, set),
                                .change_timer = timer_of(tell_next_user, set),
                                .looked_up_us = env_now(sets->node->env)};
    g_tree_insert(sets->by_key, &set->key, set);
    return set;
}

void replica_set_join(struct replica_sets *sets, const struct id *key,
                      struct replica_set_user *user) {
    struct replica_set *set = set_at(sets, key);
    if (!set)
        set = set_new(sets, key);
    int64_t since_us = set->users.length == 0 ? env_now(sets->node->env) - set->looked_up_us : 0;
    set->stale |= since_us > UNUSED_STALE_US;
    if (since_us > 2 * UNUSED_STALE_US)
        set->count = 0;
    member_leave(&set->in_unused);
    user->set = set;
    user->version = set->version;
    user->link = (GList){.data = user};
    g_queue_push_tail_link(&set->users, &user->link);
}

void replica_set_leave(struct replica_set_user *user) {
    struct replica_set *set = user->set;
    g_queue_unlink(&set->users, &user->link);
    if (set->users.length == 0)
        member_join(&set->in_unused, &set->sets->unused);
}

/* If a holder knows of more closer peers than the set lists, there may be new holders. They may
 * also be peers that have left, so each such claim causes only one lookup. */
void replica_set_on_reply(struct replica_set *set, const struct contact *from,
                          const struct datagram *reply) {
    struct replica *holder = holder_with(set, &from->id);
    if (!holder)
        return;
    holder->found.token = reply->token;
    if (reply->closer > holder - set->holders && reply->closer > holder->closer)
        schedule_lookup(set, 0);
    holder->closer = reply->closer;
    if (drop_if_unreachable(set, &from->id, reply->reach))
        announce_flap(set);
}

/* A new contact is added only if it is among the k closest in the routing table. Otherwise it would
 * take a free place that the next lookup fills with a closer peer. */
void replica_sets_on_contact(struct replica_sets *sets, const struct contact *peer, bool flapped) {
    for (GTreeNode *at = first_set(sets); at; at = g_tree_node_next(at)) {
        struct replica_set *set = g_tree_node_value(at);
        if (set->count > 0 &&
            routing_count_closer(&sets->node->table, &set->key, &peer->id) < sets->node->table.k &&
            add_if_closer(set, peer))
            (flapped ? announce_flap : announce_change)(set);
    }
}

void replica_sets_on_timeout(struct replica_sets *sets, const struct contact *peer) {
    for (GTreeNode *at = first_set(sets); at; at = g_tree_node_next(at)) {
        struct replica_set *set = g_tree_node_value(at);
        struct replica *holder = holder_with(set, &peer->id);
        if (holder && address_equal(&holder->found.contact.address, &peer->address)) {
            remove_holder(set, holder);
            announce_flap(set);
            schedule_lookup(set, 0);
        }
    }
}

void replica_sets_on_restart(struct replica_sets *sets, const struct contact *peer) {
    for (GTreeNode *at = first_set(sets); at; at = g_tree_node_next(at))
        if (holder_with(g_tree_node_value(at), &peer->id))
            announce_change(g_tree_node_value(at));
}

void replica_sets_on_joined(struct replica_sets *sets) {
    for (GTreeNode *at = first_set(sets); at; at = g_tree_node_next(at)) {
        struct replica_set *set = g_tree_node_value(at);
        if (set->users.length == 0)
            set->count = 0;
        set->gap_us = 0;
        timer_stop(sets->node->env, &set->lookup_timer);
        schedule_lookup(set, 0);
    }
}

void replica_sets_on_own_change(struct replica_sets *sets) {
    for (GTreeNode *at = first_set(sets); at; at = g_tree_node_next(at))
        announce_change(g_tree_node_value(at));
}

void replica_sets_on_wake(struct replica_sets *sets, const struct contact *from,
                          const struct datagram *wake) {
    const struct replica_set *set = set_at(sets, &wake->key);
    for (GList *link = set ? set->users.head : NULL; link; link = link->next) {
        const struct replica_set_user *user = link->data;
        if (!user->on_wake)
            continue;
        sets->node->counters.wakes_received++;
        if (local_node_check_record(sets->node, from, &wake->key, &wake->store.record))
            user->on_wake(user->owner, &wake->store.record);
        return;
    }
    sets->node->counters.dropped_unasked++;
}

/* A whole shard gets this message at once. The old watches still work, so the lookups are spread
 * over time. */
void replica_sets_on_moved(struct replica_sets *sets, const struct contact *from,
                           const struct datagram *moved) {
    struct replica_set *set = set_at(sets, &moved->key);
    uint64_t spread_us = MOVE_SPREAD_ROUND_TRIPS * (uint64_t)rpc_round_trip_us(sets->rpc);
    if (!set || !holder_with(set, &from->id)) {
        sets->node->counters.dropped_unasked++;
        return;
    }
    set->moved = true;
    schedule_lookup(set, (int64_t)env_random_below(sets->node->env, spread_us));
}
