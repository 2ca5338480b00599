#include "emulator/virtual/parts.h"

#include <math.h>

static const struct market_driver market_driver = {
    .dial = links_dial,
    .send = links_send,
    .hang_up = links_hang_up,
    .save = storage_save,
    .read = storage_read,
    .start_run = runs_start,
    .stop_run = runs_stop,
    .collect = runs_collect,
};

struct peer *node_enter(struct node *node) {
    g_assert(node->state == NODE_UP);
    node->clock.now_us = node_now(node);
    node->clock.wall_us = SWARM_EPOCH_US + node->clock.now_us + node->skew_us;
    return node->peer;
}

/* The alarm is never postponed: most deadlines are timeouts that move before they come. */
void node_leave(struct node *node) {
    struct swarm *swarm = node->swarm;
    int64_t deadline_us = peer_next_deadline(node->peer);
    if (!event_pending(&node->alarm) || deadline_us < node->alarm.due_us)
        event_schedule(swarm->events, &node->alarm, MAX(deadline_us, node->clock.now_us));
    if (swarm->hooks->turn_ended)
        swarm->hooks->turn_ended(swarm->owner, node);
}

static void on_alarm(void *owner) {
    struct node *node = owner;
    peer_advance(node_enter(node));
    node_leave(node);
}

/* Most alarms are for a timer that has since moved, and most of the rest renew a lease. */
static bool prefetch_alarm(const struct node *node, unsigned step) {
    if (step == 0) {
        prefetch(node, sizeof *node);
        return true;
    }
    bool more = peer_prefetch_advance(node->peer, node->alarm.due_us, step - 1);
    bool fires = step >= 2 && peer_next_deadline(node->peer) <= node->alarm.due_us;
    return (fires && links_prefetch_send(node, step - 2)) || more;
}

static bool prefetch_event(event_handler *fire, void *owner, unsigned step) {
    if (fire == network_on_arrival)
        return network_prefetch(owner, step);
    if (fire == links_on_arrival)
        return links_prefetch(owner, step);
    return fire == on_alarm && prefetch_alarm(owner, step);
}

static void node_init(struct swarm *swarm, uint32_t index) {
    struct node *node = &swarm->nodes[index];
    *node = (struct node){
        .bytes_per_s = INFINITY,
        .index = index,
        .self = index,
        .swarm = swarm,
        .random = random_branch(random_stream(swarm->settings.seed, "peers"), index),
        .alarm = event_of(on_alarm, node),
    };
    for (size_t i = 0; i < NODE_SEEDS; i++)
        node->seeds[i] = NO_CONTACT;
    struct contact *contact = &swarm->directory.contacts[index];
    contact->key = crypto_give_key(node);
    contact->address = network_first_address(index);
    swarm->driver.crypto.peer_id(node, &contact->key, &contact->id);
}

static int key_order(const void *a, const void *b, void *contacts) {
    const struct contact *table = contacts;
    return id_order(&table[*(const uint32_t *)a].key, &table[*(const uint32_t *)b].key, NULL);
}

struct swarm *swarm_new(struct events *events, const struct swarm_settings *settings,
                        const struct swarm_hooks *hooks, void *owner) {
    struct swarm *swarm = g_new(struct swarm, 1);
    uint32_t count = settings->node_count;
    *swarm = (struct swarm){
        .settings = *settings,
        .events = events,
        .hooks = hooks,
        .owner = owner,
        .nodes = g_new(struct node, count),
        .by_key = g_new(uint32_t, count),
        .driver = {.crypto = crypto_for(settings),
                   .dht = {network_send, network_send_aside, &swarm->directory},
                   .market = market_driver},
        .random = random_stream(settings->seed, "weather"),
        .directory = {.contacts = g_new(struct contact, count), .hold = network_hold},
        .contact_count = count,
        .contact_capacity = count,
        .later_contacts =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
    };
    for (uint32_t i = 0; i < count; i++) {
        node_init(swarm, i);
        swarm->by_key[i] = i;
    }
    events->prefetch = prefetch_event;
    g_qsort_with_data(swarm->by_key, count, sizeof *swarm->by_key, key_order,
                      swarm->directory.contacts);
    return swarm;
}

void swarm_free(struct swarm *swarm) {
    static const struct swarm_hooks silent = {0};
    swarm->hooks = &silent;
    links_free(swarm);
    for (uint32_t i = 0; i < swarm->settings.node_count; i++) {
        struct node *node = &swarm->nodes[i];
        chores_free(node);
        g_clear_pointer(&node->peer, peer_free);
        g_clear_pointer(&node->nat_mappings, g_hash_table_unref);
        disk_free(node->disk);
        g_free(node->identity);
    }
    network_free(swarm);
    g_free(swarm->by_key);
    g_free(swarm->nodes);
    g_free(swarm);
}

struct node *swarm_node_with_key(const struct swarm *swarm, const struct public_key *key) {
    for (uint32_t low = 0, high = swarm->settings.node_count; low < high;) {
        uint32_t middle = low + (high - low) / 2, index = swarm->by_key[middle];
        int order = id_order(key, &swarm->directory.contacts[index].key, NULL);
        if (order == 0)
            return &swarm->nodes[index];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

static void boot(struct node *node) {
    struct swarm *swarm = node->swarm;
    node->state = NODE_UP;
    node_enter(node);
    struct public_key key = node_contact(node)->key;
    node->peer = peer_new(&swarm->driver, node, &node->clock, &key, node->settings);
    node->dht = peer_dht(node->peer);
    storage_restore(node);
    tables_seed(node);
    node_leave(node);
}

static void wake(struct node *node) {
    node->state = NODE_UP;
    chores_thaw(node, node_now(node) - node->slept_us);
    node_enter(node);
    node_leave(node);
}

void node_start(struct node *node) {
    if (node->state == NODE_ASLEEP)
        wake(node);
    else if (node->state != NODE_UP)
        boot(node);
}

void node_stop(struct node *node, enum node_state state) {
    struct swarm *swarm = node->swarm;
    node->state = state;
    if (!node->peer)
        return;
    if (swarm->hooks->stopping)
        swarm->hooks->stopping(swarm->owner, node);
    tables_remember(node);
    event_cancel(swarm->events, &node->alarm);
    links_hang_up_all(node);
    chores_free(node);
    g_clear_pointer(&node->peer, peer_free);
    if (node->disk)
        disk_roll_back(node->disk);
    node->saves = node->saves_committed = 0;
    node->committing = false;
}

void node_sleep(struct node *node) {
    if (node->state != NODE_UP)
        return;
    node->state = NODE_ASLEEP;
    node->slept_us = node_now(node);
    event_cancel(node->swarm->events, &node->alarm);
    chores_freeze(node);
}

bool node_submit(struct node *node, const struct terms *terms, const struct node *keeper,
                 struct id *job) {
    struct peer *peer = node_enter(node);
    const struct call *call = call_sign(peer_env(peer), terms);
    if (!call)
        return false;
    struct contact contact = *node_contact(keeper ? keeper : node);
    peer_submit(peer, &(struct submission){.call = call, .keeper = keeper ? &contact : NULL});
    *job = call->id;
    call_unref(call);
    node_leave(node);
    return true;
}
