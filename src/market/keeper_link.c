#include "market/keeper_link.h"

#define DIAL_TIMEOUT_US (20 * SECOND_US)
#define SILENCE_US (3 * SECOND_US)
#define SILENCE_TICK_US (2 * SECOND_US)
#define LEASE_MIN_US (1 * SECOND_US)
#define LEASE_MAX_US (5 * MINUTE_US)
#define LEASE_UNTIL_TOLD_US (30 * SECOND_US)

enum { CHECKS_PER_LEASE = 3, WITNESSES_MIN = 2 };

/* A restarted keeper is back within moments; one that stays away is asked rarely. */
static int64_t redial_delay_us(const struct keeper_link *link) {
    int64_t limit_us = link->failures < 40 ? 2 * SECOND_US : 15 * SECOND_US;
    int64_t delay_us = MIN(limit_us, (25 * MILLISECOND_US) << MIN(link->failures, 10));
    delay_us = MAX(delay_us, link->redial_slow_us);
    return delay_us / 2 + (int64_t)env_random_below(link->outbox->env, delay_us / 2);
}

static void await_answer(struct keeper_link *link) {
    link->awaited_us = MIN(link->awaited_us, env_now(link->outbox->env));
    if (link->watches_silence && !timer_running(&link->silence))
        timer_start(link->outbox->env, &link->silence, SILENCE_TICK_US);
}

struct witnesses {
    const struct id *keeper;
    uint32_t failing, answering;
};

static void count_witness(void *owner, const struct dht_contact_view *view) {
    struct witnesses *witnesses = owner;
    if (!view->only_watches && !id_equal(&view->contact.id, witnesses->keeper))
        ++*(view->failing ? &witnesses->failing : &witnesses->answering);
}

/* If nobody else answers either, the fault is more likely here than at the keeper. */
static bool is_cut_off(const struct keeper_link *link) {
    struct witnesses witnesses = {.keeper = &link->keeper.id};
    dht_visit_contacts(link->outbox->dht, count_witness, &witnesses);
    return witnesses.answering == 0 && witnesses.failing >= WITNESSES_MIN &&
           link->outbox->heard_us < env_now(link->outbox->env) - LEASE_UNTIL_TOLD_US;
}

static void on_silence(void *owner) {
    struct keeper_link *link = owner;
    link->silent_us = is_cut_off(link) ? 0 : link->silent_us + SILENCE_TICK_US;
    timer_start(link->outbox->env, &link->silence, SILENCE_TICK_US);
    link->listener->on_silent(link->owner, link->silent_us);
}

void keeper_link_watch_silence(struct keeper_link *link) {
    link->watches_silence = true;
    if (link->awaited_us != NEVER_US)
        await_answer(link);
}

bool keeper_link_is_silent(const struct keeper_link *link) {
    return link->awaited_us <= env_now(link->outbox->env) - SILENCE_US;
}

static void dial(struct keeper_link *link) {
    struct env *env = link->outbox->env;
    await_answer(link);
    link->id = link->outbox->driver->dial(env->context, &link->keeper.key, &link->keeper.address);
    timer_start(env, &link->timer, DIAL_TIMEOUT_US);
}

static void on_keeper_found(void *owner, const struct id *id, const struct contact *contact) {
    const struct outbox *outbox = owner;
    for (GList *node = outbox->keeper_links.head; contact != NULL && node != NULL;
         node = node->next) {
        struct keeper_link *link = node->data;
        if (id_equal(&link->keeper.id, id) &&
            !address_equal(&link->keeper.address, &contact->address))
            keeper_link_hint(link, &contact->address);
    }
}

void keeper_link_on_closed(struct keeper_link *link) {
    link->id = LINK_NONE;
    link->open = false;
    link->failures++;
    link->listener->on_down(link->owner);
    if (!link->listener->needed(link->owner)) {
        link->listener->on_finished(link->owner);
        return;
    }
    if (link->failures % 4 == 2)
        dht_find_peer(link->outbox->dht, &link->keeper.id, on_keeper_found, link->outbox);
    timer_start(link->outbox->env, &link->timer, redial_delay_us(link));
}

static void hang_up(struct keeper_link *link) {
    outbox_hang_up(link->outbox, link->id);
    keeper_link_on_closed(link);
}

static void linger(struct keeper_link *link) {
    struct env *env = link->outbox->env;
    int64_t left_us = link->spoken_us + link->linger_us - env_now(env);
    link->silent_checks = 0;
    if (outbox_holds_back(link->outbox, link->id))
        left_us = link->linger_us;
    if (left_us <= 0)
        hang_up(link);
    else
        timer_start(env, &link->timer, left_us);
}

/* Counts checks and not time, so that the keeper does not seem silent after this peer has slept. */
static void keep_alive(struct keeper_link *link) {
    if (++link->silent_checks > CHECKS_PER_LEASE) {
        hang_up(link);
        return;
    }
    await_answer(link);
    keeper_link_send(link, &(struct message){.type = MESSAGE_RENEW});
    timer_start(link->outbox->env, &link->timer, link->lease_us / CHECKS_PER_LEASE);
}

static void on_timer(void *owner) {
    struct keeper_link *link = owner;
    bool needed = link->listener->needed(link->owner);
    if (link->open && needed)
        keep_alive(link);
    else if (link->open)
        linger(link);
    else if (link->id != LINK_NONE)
        hang_up(link);
    else if (needed)
        dial(link);
    else
        link->listener->on_finished(link->owner);
}

void keeper_link_init(struct keeper_link *link, struct outbox *outbox, const struct public_key *key,
                      const struct address *address, int64_t linger_us,
                      const struct keeper_link_listener *listener, void *owner) {
    struct env *env = outbox->env;
    *link = (struct keeper_link){
        .node.data = link,
        .outbox = outbox,
        .listener = listener,
        .owner = owner,
        .keeper = {.key = *key, .address = *address},
        .lease_us = LEASE_UNTIL_TOLD_US,
        .linger_us = linger_us,
        .awaited_us = NEVER_US,
        .timer = timer_of(on_timer, link),
        .silence = timer_of(on_silence, link),
    };
    link->keeper.id = env_peer_id(env, key);
    g_queue_push_tail_link(&outbox->keeper_links, &link->node);
    link->open = public_key_equal(key, &env->key);
    if (link->open)
        link->id = LINK_SELF;
    else
        dial(link);
}

void keeper_link_clear(struct keeper_link *link) {
    timer_stop(link->outbox->env, &link->timer);
    timer_stop(link->outbox->env, &link->silence);
    g_queue_unlink(&link->outbox->keeper_links, &link->node);
}

struct keeper_link *keeper_link_to(const struct outbox *outbox,
                                   const struct keeper_link_listener *listener,
                                   const struct public_key *key) {
    for (GList *node = outbox->keeper_links.head; node != NULL; node = node->next) {
        struct keeper_link *link = node->data;
        if (link->listener == listener && public_key_equal(&link->keeper.key, key))
            return link;
    }
    return NULL;
}

struct keeper_link *keeper_link_find(const struct outbox *outbox, link_id id) {
    for (GList *node = outbox->keeper_links.head; node != NULL; node = node->next)
        if (((struct keeper_link *)node->data)->id == id)
            return node->data;
    return NULL;
}

static void check_in_time(struct keeper_link *link) {
    if (link->id != LINK_SELF)
        timer_start_within(link->outbox->env, &link->timer, link->lease_us / CHECKS_PER_LEASE);
}

void keeper_link_send(struct keeper_link *link, const struct message *message) {
    if (!link->open)
        return;
    link->spoken_us = env_now(link->outbox->env);
    check_in_time(link);
    outbox_send(link->outbox, link->id, message);
}

void keeper_link_hint(struct keeper_link *link, const struct address *address) {
    if (link->open || address->port == 0)
        return;
    link->keeper.address = *address;
    if (link->id == LINK_NONE)
        timer_start(link->outbox->env, &link->timer, 0);
}

void keeper_link_review(struct keeper_link *link) {
    if (link->open && link->id != LINK_SELF && !link->listener->needed(link->owner))
        timer_start_within(link->outbox->env, &link->timer, link->linger_us);
}

void keeper_link_on_opened(struct keeper_link *link) {
    link->open = true;
    link->silent_checks = 0;
    link->spoken_us = env_now(link->outbox->env);
    check_in_time(link);
    link->listener->on_open(link->owner);
}

void keeper_link_note_life(struct keeper_link *link) {
    link->silent_checks = 0;
    link->failures = 0;
    link->awaited_us = NEVER_US;
    link->silent_us = 0;
    timer_stop(link->outbox->env, &link->silence);
}

void keeper_link_on_message(struct keeper_link *link, const struct message *message) {
    keeper_link_note_life(link);
    if (message->type != MESSAGE_RENEWED) {
        link->listener->on_message(link->owner, message);
        return;
    }
    link->lease_us = CLAMP(message->lease_us, LEASE_MIN_US, LEASE_MAX_US);
    check_in_time(link);
}
