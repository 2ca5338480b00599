#include "base/env.h"

#include <glib.h>

void env_init(struct env *env, const struct clock *clock, const struct crypto_driver *crypto,
              void *context, const struct public_key *key) {
    *env = (struct env){.clock = clock, .crypto = crypto, .context = context, .key = *key};
    crypto->peer_id(context, key, &env->id);
}

void env_clear(struct env *env) {
    g_free(env->timers);
    *env = (struct env){0};
}

static struct timer *timer_at(const struct env *env, uint32_t position) {
    return env->timers[position - 1].timer;
}

static int64_t due_at(const struct env *env, uint32_t position) {
    return env->timers[position - 1].due_us;
}

static void place(struct env *env, struct timer *timer, uint32_t position) {
    env->timers[position - 1] = (struct timer_slot){timer->due_us, timer};
    timer->position = position;
}

/* Moves `timer` from the hole at `position` to where the heap's order wants it. */
static void settle(struct env *env, struct timer *timer, uint32_t position) {
    for (; position > 1 && due_at(env, position / 2) > timer->due_us; position /= 2)
        place(env, timer_at(env, position / 2), position);
    for (uint32_t child = 2 * position; child <= env->timer_count; child = 2 * position) {
        if (child < env->timer_count && due_at(env, child + 1) < due_at(env, child))
            child++;
        if (due_at(env, child) >= timer->due_us)
            break;
        place(env, timer_at(env, child), position);
        position = child;
    }
    place(env, timer, position);
}

void timer_start(struct env *env, struct timer *timer, int64_t delay_us) {
    timer->due_us = env_now(env) + MAX(delay_us, 0);
    if (!timer_running(timer)) {
        if (env->timer_count == env->timer_capacity) {
            env->timer_capacity = MAX(8, 2 * env->timer_capacity);
            env->timers = g_renew(struct timer_slot, env->timers, env->timer_capacity);
        }
        timer->position = ++env->timer_count;
    }
    settle(env, timer, timer->position);
}

void timer_start_within(struct env *env, struct timer *timer, int64_t delay_us) {
    if (!timer_running(timer) || timer->due_us > env_now(env) + delay_us)
        timer_start(env, timer, delay_us);
}

void timer_stop(struct env *env, struct timer *timer) {
    if (!timer_running(timer))
        return;
    struct timer *last = timer_at(env, env->timer_count--);
    if (last != timer)
        settle(env, last, timer->position);
    timer->position = 0;
}

void env_fire_due_timers(struct env *env) {
    while (env_next_deadline(env) <= env_now(env)) {
        struct timer *timer = timer_at(env, 1);
        timer_stop(env, timer);
        timer->fire(timer->owner);
    }
}
