#include "market/line.h"

#define DIAL_TIMEOUT_US (20 * SECOND_US)
#define LEASE_MIN_US (1 * SECOND_US)
#define LEASE_MAX_US (5 * MINUTE_US)
#define LEASE_UNTIL_TOLD_US (30 * SECOND_US)

enum { CHECKS_PER_LEASE = 3 };

/* A restarted keeper is back within moments; one that stays away is asked rarely. */
static int64_t redial_delay_us(const struct line *line) {
    int64_t limit_us = line->failures < 40 ? 2 * SECOND_US : 15 * SECOND_US;
    int64_t delay_us = MIN(limit_us, (25 * MILLISECOND_US) << MIN(line->failures, 10));
    delay_us = MAX(delay_us, line->redial_slow_us);
    return delay_us / 2 + (int64_t)env_random_below(line->outbox->env, delay_us / 2);
}

static void dial(struct line *line) {
    struct env *env = line->outbox->env;
    line->link = line->outbox->driver->dial(env->context, &line->keeper.key, &line->keeper.address);
    timer_start(env, &line->timer, DIAL_TIMEOUT_US);
}

static void on_keeper_found(void *owner, const struct id *id, const struct contact *contact) {
    const struct outbox *outbox = owner;
    for (GList *node = outbox->lines.head; contact != NULL && node != NULL; node = node->next) {
        struct line *line = node->data;
        if (id_equal(&line->keeper.id, id) &&
            !address_equal(&line->keeper.address, &contact->address))
            line_hint(line, &contact->address);
    }
}

void line_on_closed(struct line *line) {
    line->link = LINK_NONE;
    line->open = false;
    line->failures++;
    line->listener->on_down(line->owner);
    if (!line->listener->needed(line->owner)) {
        line->listener->on_finished(line->owner);
        return;
    }
    if (line->failures % 4 == 2)
        dht_find_peer(line->outbox->dht, &line->keeper.id, on_keeper_found, line->outbox);
    timer_start(line->outbox->env, &line->timer, redial_delay_us(line));
}

static void hang_up(struct line *line) {
    outbox_hang_up(line->outbox, line->link);
    line_on_closed(line);
}

static void linger(struct line *line) {
    struct env *env = line->outbox->env;
    int64_t left_us = line->spoken_us + line->linger_us - env_now(env);
    line->silent_checks = 0;
    if (left_us <= 0)
        hang_up(line);
    else
        timer_start(env, &line->timer, left_us);
}

/* Counting checks, not time, keeps a stall or sleep of our own from looking like the keeper's. */
static void keep_alive(struct line *line) {
    if (++line->silent_checks > CHECKS_PER_LEASE) {
        hang_up(line);
        return;
    }
    line_send(line, &(struct message){.type = MESSAGE_RENEW});
    timer_start(line->outbox->env, &line->timer, line->lease_us / CHECKS_PER_LEASE);
}

static void on_timer(void *owner) {
    struct line *line = owner;
    bool needed = line->listener->needed(line->owner);
    if (line->open && needed)
        keep_alive(line);
    else if (line->open)
        linger(line);
    else if (line->link != LINK_NONE)
        hang_up(line);
    else if (needed)
        dial(line);
    else
        line->listener->on_finished(line->owner);
}

void line_init(struct line *line, struct outbox *outbox, const struct public_key *key,
               const struct address *address, int64_t linger_us,
               const struct line_listener *listener, void *owner) {
    struct env *env = outbox->env;
    *line = (struct line){
        .node.data = line,
        .outbox = outbox,
        .listener = listener,
        .owner = owner,
        .keeper = {.key = *key, .address = *address},
        .lease_us = LEASE_UNTIL_TOLD_US,
        .linger_us = linger_us,
        .timer = timer_of(on_timer, line),
    };
    line->keeper.id = env_peer_id(env, key);
    g_queue_push_tail_link(&outbox->lines, &line->node);
    line->open = public_key_equal(key, &env->key);
    if (line->open)
        line->link = LINK_SELF;
    else
        dial(line);
}

void line_clear(struct line *line) {
    timer_stop(line->outbox->env, &line->timer);
    g_queue_unlink(&line->outbox->lines, &line->node);
}

struct line *line_to(const struct outbox *outbox, const struct line_listener *listener,
                     const struct public_key *key) {
    for (GList *node = outbox->lines.head; node != NULL; node = node->next) {
        struct line *line = node->data;
        if (line->listener == listener && public_key_equal(&line->keeper.key, key))
            return line;
    }
    return NULL;
}

struct line *line_on_link(const struct outbox *outbox, link_id link) {
    for (GList *node = outbox->lines.head; node != NULL; node = node->next)
        if (((struct line *)node->data)->link == link)
            return node->data;
    return NULL;
}

static void check_in_time(struct line *line) {
    if (line->link != LINK_SELF)
        timer_start_within(line->outbox->env, &line->timer, line->lease_us / CHECKS_PER_LEASE);
}

void line_send(struct line *line, const struct message *message) {
    if (!line->open)
        return;
    line->spoken_us = env_now(line->outbox->env);
    check_in_time(line);
    outbox_send(line->outbox, line->link, message);
}

void line_hint(struct line *line, const struct address *address) {
    if (line->open || address->port == 0)
        return;
    line->keeper.address = *address;
    if (line->link == LINK_NONE)
        timer_start(line->outbox->env, &line->timer, 0);
}

void line_review(struct line *line) {
    if (line->open && line->link != LINK_SELF && !line->listener->needed(line->owner))
        timer_start_within(line->outbox->env, &line->timer, line->linger_us);
}

void line_on_opened(struct line *line) {
    line->open = true;
    line->silent_checks = 0;
    line->spoken_us = env_now(line->outbox->env);
    check_in_time(line);
    line->listener->on_open(line->owner);
}

void line_on_message(struct line *line, const struct message *message) {
    line->silent_checks = 0;
    line->failures = 0;
    if (message->type != MESSAGE_RENEWED) {
        line->listener->on_message(line->owner, message);
        return;
    }
    line->lease_us = CLAMP(message->lease_us, LEASE_MIN_US, LEASE_MAX_US);
    check_in_time(line);
}
