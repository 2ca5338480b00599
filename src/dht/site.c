#include "dht/node.h"

#define TRUST_US (15 * MINUTE_US)
#define GAP_MIN_US (20 * MILLISECOND_US)
#define GAP_MAX_US MINUTE_US
#define CHANGE_INTERVAL_US (250 * MILLISECOND_US)
#define LAPSE_INTERVAL_US (30 * SECOND_US)

enum { CHANGE_BURST = 64, LAPSE_BURST = 4, UNUSED_SITES_MAX = 64, MOVE_SPREAD_ROUND_TRIPS = 20 };

static void site_free(void *pointer) {
    struct site *site = pointer;
    if (site->lookup)
        lookup_cancel(site->lookup);
    timer_stop(site->dht->env, &site->lookup_timer);
    timer_stop(site->dht->env, &site->change_timer);
    member_leave(&site->in_unused);
    g_free(site);
}

void sites_clear(struct dht *dht) {
    g_clear_pointer(&dht->sites.by_key, g_tree_destroy);
}

/* Tells one user a turn, because a user may leave, and take others or the site with it. */
static void tell_next_user(void *owner) {
    struct site *site = owner;
    for (GList *link = site->users.head; link; link = link->next) {
        struct site_user *user = link->data;
        if (user->version != site->version && site->count > 0) {
            user->version = site->version;
            timer_start(site->dht->env, &site->change_timer, 0);
            user->on_change(user->owner);
            return;
        }
    }
}

static void announce_paced(struct site *site, struct pace *pace, int64_t interval_us,
                           int64_t burst) {
    struct env *env = site->dht->env;
    int64_t wait_us = pace_wait_us(pace, env_now(env), interval_us, burst);
    site->version++;
    if (timer_running(&site->change_timer) && site->change_timer.due_us <= env_now(env) + wait_us)
        return;
    timer_start(env, &site->change_timer, wait_us);
    pace_spend(pace, env_now(env), interval_us);
}

/* Paced, because a holder can feign changes and each makes the users store or read again. */
static void announce_change(struct site *site) {
    announce_paced(site, &site->changes, CHANGE_INTERVAL_US, CHANGE_BURST);
}

/* A holder failed or came back. On a lossy network the traffic that this causes makes more of them
 * seem to, so it is paced far more slowly. */
static void announce_lapse(struct site *site) {
    announce_paced(site, &site->lapses, LAPSE_INTERVAL_US, LAPSE_BURST);
}

static struct site_holder *holder_with(struct site *site, const struct id *id) {
    for (uint32_t i = 0; i < site->count; i++)
        if (id_equal(&site->holders[i].found.contact.id, id))
            return &site->holders[i];
    return NULL;
}

static void remove_holder(struct site *site, struct site_holder *holder) {
    site->count--;
    memmove(holder, holder + 1, (size_t)(site->holders + site->count - holder) * sizeof *holder);
}

/* Returns whether the holders have changed. */
static bool offer_holder(struct site *site, const struct contact *peer) {
    struct site_holder *known = holder_with(site, &peer->id);
    if (known && address_equal(&known->found.contact.address, &peer->address))
        return false;
    if (known)
        remove_holder(site, known);
    uint32_t k = site->dht->table.k, at = 0;
    while (at < site->count &&
           distance_order(&site->key, &site->holders[at].found.contact.id, &peer->id) < 0)
        at++;
    if (at == k)
        return false;
    site->count = MIN(site->count + 1, k);
    memmove(site->holders + at + 1, site->holders + at,
            (site->count - at - 1) * sizeof *site->holders);
    site->holders[at] = (struct site_holder){.found.contact = *peer};
    return true;
}

/* An unreachable node holds a key only while it knows nobody else. */
static bool drop_if_hidden(struct site *site, const struct id *id, enum dht_reach reach) {
    struct site_holder *holder = holder_with(site, id);
    if (!holder || reach != DHT_UNREACHABLE || site->count == 1)
        return false;
    remove_holder(site, holder);
    return true;
}

/* A holder that the lookup missed stays until it fails or a closer one takes its place. */
static void on_found(void *owner, const struct found *closest, size_t count) {
    struct site *site = owner;
    const struct contact self = node_contact(site->dht);
    bool changed = count == 0 && site->count == 0 && offer_holder(site, &self);
    for (size_t i = 0; i < count; i++) {
        changed |= offer_holder(site, &closest[i].contact);
        struct site_holder *holder = holder_with(site, &closest[i].contact.id);
        if (holder)
            holder->found.token = closest[i].token;
    }
    changed |= drop_if_hidden(site, &self.id, dht_reach(site->dht));
    site->lookup = NULL;
    site->doubted = false;
    site->lookups++;
    site->looked_up_us = env_now(site->dht->env);
    if (changed)
        announce_change(site);
}

static void look_up(void *owner) {
    struct site *site = owner;
    if (site->lookup) /* It began before the doubt arose, so another follows. */
        timer_start(site->dht->env, &site->lookup_timer, rpc_patience_us(site->dht));
    else
        site->lookup = lookup_start(site->dht, &site->key, LOOKUP_HASTY, on_found, site);
}

/* Lookups back off while doubts keep coming, since any holder can raise one. */
static void doubt(struct site *site, int64_t delay_us) {
    int64_t since_us = env_now(site->dht->env) - site->looked_up_us;
    if (site->users.length == 0) {
        site->doubted = true;
    } else if (!timer_running(&site->lookup_timer)) {
        bool calm = since_us > 4 * site->gap_us + 10 * SECOND_US;
        site->gap_us = calm ? GAP_MIN_US : CLAMP(2 * site->gap_us, GAP_MIN_US, GAP_MAX_US);
        timer_start(site->dht->env, &site->lookup_timer, MAX(site->gap_us - since_us, delay_us));
    }
}

bool site_ready(struct site *site) {
    bool old = env_now(site->dht->env) - site->looked_up_us > TRUST_US;
    if ((site->count == 0 || old || site->doubted) && !site->lookup)
        look_up(site);
    return site->count > 0;
}

static struct site *site_at(const struct dht *dht, const struct id *key) {
    return dht->sites.by_key ? g_tree_lookup(dht->sites.by_key, key) : NULL;
}

static GTreeNode *first_site(const struct dht *dht) {
    return dht->sites.by_key ? g_tree_node_first(dht->sites.by_key) : NULL;
}

static struct site *site_new(struct dht *dht, const struct id *key) {
    struct sites *sites = &dht->sites;
    if (!sites->by_key)
        sites->by_key = g_tree_new_full(id_order, NULL, NULL, site_free);
    while (sites->unused.length > UNUSED_SITES_MAX)
        g_tree_remove(sites->by_key, &((struct site *)sites->unused.head->data)->key);
    struct site *site = g_malloc(sizeof *site + dht->table.k * sizeof *site->holders);
    *site = (struct site){.dht = dht,
                          .in_unused = member_of(site),
                          .key = *key,
                          .lookup_timer = timer_of(look_up, site),
                          .change_timer = timer_of(tell_next_user, site),
                          .looked_up_us = env_now(dht->env)};
    g_tree_insert(sites->by_key, &site->key, site);
    return site;
}

void site_enter(struct dht *dht, const struct id *key, struct site_user *user) {
    struct site *site = site_at(dht, key);
    if (!site)
        site = site_new(dht, key);
    else if (site->users.length == 0 && env_now(dht->env) - site->looked_up_us > 2 * TRUST_US)
        site->count = 0;
    member_leave(&site->in_unused);
    user->site = site;
    user->version = site->version;
    user->link = (GList){.data = user};
    g_queue_push_tail_link(&site->users, &user->link);
}

void site_leave(struct site_user *user) {
    struct site *site = user->site;
    g_queue_unlink(&site->users, &user->link);
    if (site->users.length == 0)
        member_join(&site->in_unused, &site->dht->sites.unused);
}

/* A holder that knows of more closer peers than the site lists may know of newcomers. They may also
 * be peers that have left, so each claim is followed up once. */
void site_on_reply(struct site *site, const struct contact *from, const struct datagram *reply) {
    struct site_holder *holder = holder_with(site, &from->id);
    if (!holder)
        return;
    holder->found.token = reply->token;
    if (reply->closer > holder - site->holders && reply->closer > holder->closer)
        doubt(site, 0);
    holder->closer = reply->closer;
    if (drop_if_hidden(site, &from->id, reply->reach))
        announce_lapse(site);
}

/* A far contact must not fill a gap that a lookup is about to fill with a near one. */
void sites_on_contact(struct dht *dht, const struct contact *peer, bool lapsed) {
    for (GTreeNode *node = first_site(dht); node; node = g_tree_node_next(node)) {
        struct site *site = g_tree_node_value(node);
        if (site->count > 0 &&
            routing_count_closer(&dht->table, &site->key, &peer->id) < dht->table.k &&
            offer_holder(site, peer))
            (lapsed ? announce_lapse : announce_change)(site);
    }
}

void sites_on_silence(struct dht *dht, const struct contact *peer) {
    for (GTreeNode *node = first_site(dht); node; node = g_tree_node_next(node)) {
        struct site *site = g_tree_node_value(node);
        struct site_holder *holder = holder_with(site, &peer->id);
        if (holder && address_equal(&holder->found.contact.address, &peer->address)) {
            remove_holder(site, holder);
            announce_lapse(site);
            doubt(site, 0);
        }
    }
}

void sites_on_restart(struct dht *dht, const struct contact *peer) {
    for (GTreeNode *node = first_site(dht); node; node = g_tree_node_next(node))
        if (holder_with(g_tree_node_value(node), &peer->id))
            announce_change(g_tree_node_value(node));
}

void sites_on_joined(struct dht *dht) {
    for (GTreeNode *node = first_site(dht); node; node = g_tree_node_next(node)) {
        struct site *site = g_tree_node_value(node);
        if (site->users.length == 0)
            site->count = 0;
        site->gap_us = 0;
        timer_stop(dht->env, &site->lookup_timer);
        doubt(site, 0);
    }
}

void sites_on_own_change(struct dht *dht) {
    for (GTreeNode *node = first_site(dht); node; node = g_tree_node_next(node))
        announce_change(g_tree_node_value(node));
}

void sites_on_wake(struct dht *dht, const struct contact *from, const struct datagram *wake) {
    const struct site *site = site_at(dht, &wake->key);
    for (GList *link = site ? site->users.head : NULL; link; link = link->next) {
        const struct site_user *user = link->data;
        if (!user->on_wake)
            continue;
        dht->counters.wakes_received++;
        if (node_record_is_genuine(dht, from, &wake->key, &wake->store.record))
            user->on_wake(user->owner, &wake->store.record);
        return;
    }
    dht->counters.dropped_unasked++;
}

/* A whole shard hears this at once, and the old watches still work, so the lookups are spread. */
void sites_on_moved(struct dht *dht, const struct contact *from, const struct datagram *moved) {
    struct site *site = site_at(dht, &moved->key);
    uint64_t spread_us = MOVE_SPREAD_ROUND_TRIPS * (uint64_t)dht_round_trip_us(dht);
    if (site && holder_with(site, &from->id))
        doubt(site, (int64_t)env_random_below(dht->env, spread_us));
    else
        dht->counters.dropped_unasked++;
}
