#include "dht/internal.h"

#define REFRESH_US (30 * MINUTE_US)
#define RETRY_MIN_US (250 * MILLISECOND_US)
#define RETRY_ALONE_MAX_US (15 * SECOND_US)
#define RETRY_MAX_US MINUTE_US
#define RESTART_GAP_US (10 * SECOND_US)
#define FORGET_AFTER_US (7 * DAY_US)

enum { PASSES_MIN = 2, PASSES_MAX = 6, SETTLED = 255, PINGS_ALONE = 16 };

/* Recovery: pinging those who might be the way back into the network. */

/* Seeds count only while the table is small: a large market would otherwise crowd its founder. */
static uint32_t seeds_in_use(const struct dht *dht) {
    return dht->table.live < dht->table.k ? dht->bootstrap.seed_count : 0;
}

/* Goes through the seeds and then the table. NULL for a peer that is not missing. */
static const struct contact *missing_at(const struct dht *dht, uint32_t index) {
    uint32_t seeds = seeds_in_use(dht);
    if (index < seeds) {
        const struct contact *seed = &dht->bootstrap.seeds[index];
        const struct routing_entry *entry = routing_find(&dht->table, &seed->id);
        return !entry || entry->failing ? seed : NULL;
    }
    const struct routing_entry *entry = routing_at(&dht->table, index - seeds);
    return entry->failing ? routing_contact(&dht->table, entry) : NULL;
}

static void recover(void *owner) {
    struct dht *dht = owner;
    struct bootstrap *bootstrap = &dht->bootstrap;
    bool alone = dht->table.live == 0;
    uint32_t count = seeds_in_use(dht) + dht->table.live + dht->table.failing, pings = 0;
    for (uint32_t i = 0; i < count && pings < (alone ? PINGS_ALONE : 1); i++) {
        const struct contact *missing = missing_at(dht, bootstrap->turn++ % count);
        if (!missing)
            continue;
        struct datagram ping = {.type = DATAGRAM_PING, .probe = reachability_wants_probe(dht)};
        rpc_ask(dht, missing, &ping, ASK_ONCE, reachability_on_pong, dht);
        pings++;
    }
    int64_t wait_us = (env_now(dht->env) - bootstrap->failing_since_us) / (alone ? 16 : 4);
    if (pings > 0)
        timer_start(dht->env, &bootstrap->recover_timer,
                    CLAMP(wait_us, RETRY_MIN_US, alone ? RETRY_ALONE_MAX_US : RETRY_MAX_US));
}

static void start_recovery(struct dht *dht, int64_t delay_us) {
    dht->bootstrap.failing_since_us = env_now(dht->env);
    timer_start_within(dht->env, &dht->bootstrap.recover_timer, delay_us);
}

/* In a large table a few failures are ordinary churn, and do not hurry the pings. */
void bootstrap_on_failure(struct dht *dht) {
    if (dht->table.live < dht->table.k || dht->table.failing == dht->table.live)
        start_recovery(dht, RETRY_MIN_US);
    else
        timer_start_within(dht->env, &dht->bootstrap.recover_timer, RETRY_MAX_US);
}

void dht_add_seed(struct dht *dht, const struct public_key *key, const struct address *address) {
    struct bootstrap *bootstrap = &dht->bootstrap;
    struct contact seed = {env_peer_id(dht->env, key), *key, *address};
    if (node_is_self(dht, &seed) || bootstrap->seed_count == DHT_SEEDS_MAX)
        return;
    for (uint32_t i = 0; i < bootstrap->seed_count; i++)
        if (contact_equal(&bootstrap->seeds[i], &seed))
            return;
    bootstrap->seeds = g_renew(struct contact, bootstrap->seeds, bootstrap->seed_count + 1);
    bootstrap->seeds[bootstrap->seed_count++] = seed;
    if (seeds_in_use(dht) > 0)
        start_recovery(dht, 0);
}

void dht_clear_seeds(struct dht *dht) {
    g_clear_pointer(&dht->bootstrap.seeds, g_free);
    dht->bootstrap.seed_count = 0;
}

bool dht_joined(const struct dht *dht) {
    return dht->bootstrap.seed_count == 0 || (dht->bootstrap.joined && dht->table.live > 0);
}

/* Exploring: each pass looks up the node's own id, and then an id in some farther buckets. Peers
 * that join at the same moment miss each other, so passes repeat for as long as they find anyone.
 * A settled node makes a pass of one bucket every REFRESH_US. */

/* The buckets before this one may be missing peers that a lookup of the own id did not meet. */
static uint32_t neighbourhood_bucket(const struct dht *dht) {
    const struct routing_entry *closest[DHT_K_MAX];
    size_t count = routing_closest(&dht->table, &dht->env->id, closest, dht->table.k);
    if (count + 1 < dht->table.k || count == 0)
        return 0;
    return shared_bits(&dht->env->id, &routing_contact(&dht->table, closest[count - 1])->id) + 1;
}

static struct id random_id_in_bucket(struct dht *dht, uint32_t bucket) {
    struct id id = dht->env->id;
    uint64_t distance = (dht->env->crypto->random(dht->env->context) | UINT64_C(1) << 63) >> bucket;
    uint64_t head = GUINT64_TO_BE(id_head(&id) ^ distance);
    memcpy(id.bytes, &head, sizeof head);
    return id;
}

static void end_pass(struct dht *dht) {
    struct bootstrap *bootstrap = &dht->bootstrap;
    bootstrap->refreshing = false;
    if (bootstrap->pass < PASSES_MAX && (bootstrap->pass < PASSES_MIN || bootstrap->arrivals > 0)) {
        int64_t wait_us = rpc_timeout_us(dht) << (2 * bootstrap->pass);
        timer_start_within(dht->env, &bootstrap->refresh_timer, MIN(wait_us, MINUTE_US));
        return;
    }
    bootstrap->pass = SETTLED;
    timer_start_within(dht->env, &bootstrap->refresh_timer,
                       REFRESH_US / 2 + (int64_t)env_random_below(dht->env, REFRESH_US));
}

/* How many buckets this pass refreshes: all when it is the first or the one before missed peers. */
static uint32_t buckets_to_refresh(const struct dht *dht) {
    const struct bootstrap *bootstrap = &dht->bootstrap;
    uint32_t buckets = neighbourhood_bucket(dht);
    if (bootstrap->pass == SETTLED)
        return MIN(buckets, 1);
    return bootstrap->pass == 1 || bootstrap->arrivals > 0 ? buckets : 0;
}

static void on_pass_lookup(void *owner, const struct lookup_result *closest, size_t count) {
    (void)closest;
    (void)count;
    struct dht *dht = owner;
    struct bootstrap *bootstrap = &dht->bootstrap;
    if (bootstrap->next_bucket == 0 && bootstrap->pass == 1)
        replica_sets_on_joined(dht);
    bootstrap->joined |= dht->table.live > 0;
    if (bootstrap->pass == 0 || bootstrap->next_bucket >= buckets_to_refresh(dht)) {
        end_pass(dht);
        return;
    }
    bootstrap->next_bucket++;
    if (++bootstrap->stale_bucket >= neighbourhood_bucket(dht))
        bootstrap->stale_bucket = 0;
    struct id target = random_id_in_bucket(dht, bootstrap->stale_bucket);
    lookup_start(dht, &target, LOOKUP_FAST, on_pass_lookup, dht);
}

/* A minority forgets nobody: it may be the part that was cut off. */
static void forget_long_gone(struct dht *dht) {
    if (dht->table.live < dht->table.failing)
        return;
    for (uint32_t index = dht->table.live + dht->table.failing; index-- > 0;) {
        const struct routing_entry *entry = routing_at(&dht->table, index);
        if (entry->failing && routing_silent_us(&dht->table, entry) > FORGET_AFTER_US) {
            struct id id = routing_contact(&dht->table, entry)->id;
            routing_remove(&dht->table, &id);
        }
    }
}

static void start_pass(void *owner) {
    struct dht *dht = owner;
    struct bootstrap *bootstrap = &dht->bootstrap;
    if (bootstrap->refreshing || dht->table.live == 0)
        return;
    if (bootstrap->pass == SETTLED || bootstrap->moved || reachability_wants_probe(dht))
        reachability_test(dht);
    if (bootstrap->moved)
        replica_sets_on_own_change(dht);
    if (bootstrap->pass == SETTLED) {
        forget_long_gone(dht);
    } else if (bootstrap->pass++ == 0) {
        bootstrap->restarted_us = env_now(dht->env);
    }
    bootstrap->refreshing = true;
    bootstrap->moved = false;
    bootstrap->next_bucket = 0;
    bootstrap->arrivals = 0;
    lookup_start(dht, &dht->env->id, LOOKUP_FAST, on_pass_lookup, dht);
}

void bootstrap_restart(struct dht *dht) {
    dht->bootstrap.pass = 0;
    timer_start_within(dht->env, &dht->bootstrap.refresh_timer, 0);
}

/* For causes that a peer can repeat at will. */
static void restart_limited(struct dht *dht) {
    struct bootstrap *bootstrap = &dht->bootstrap;
    if (bootstrap->pass == SETTLED)
        bootstrap->pass = 0;
    timer_start_within(dht->env, &bootstrap->refresh_timer,
                       bootstrap->restarted_us + RESTART_GAP_US - env_now(dht->env));
}

void bootstrap_on_contact(struct dht *dht, bool returned) {
    dht->bootstrap.arrivals++;
    if (dht->table.live == 1)
        bootstrap_restart(dht);
    else if (returned && dht->table.failing > 0)
        restart_limited(dht);
}

void bootstrap_on_move(struct dht *dht) {
    dht->bootstrap.moved = true;
    restart_limited(dht);
}

void bootstrap_init(struct dht *dht) {
    dht->bootstrap.refresh_timer = timer_of(start_pass, dht);
    dht->bootstrap.recover_timer = timer_of(recover, dht);
    dht->bootstrap.failing_since_us = env_now(dht->env);
}

void bootstrap_clear(struct dht *dht) {
    timer_stop(dht->env, &dht->bootstrap.refresh_timer);
    timer_stop(dht->env, &dht->bootstrap.recover_timer);
    dht_clear_seeds(dht);
}

void bootstrap_mark_done(struct dht *dht) {
    dht->bootstrap.joined = true;
    dht->bootstrap.pass = SETTLED;
    timer_start(dht->env, &dht->bootstrap.refresh_timer,
                (int64_t)env_random_below(dht->env, REFRESH_US));
}
