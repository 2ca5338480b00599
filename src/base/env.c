#include "base/env.h"

#include "base/prefetch.h"

#include <glib.h>

void env_init(struct env *env, const struct clock *clock, const struct crypto_driver *crypto,
              void *context, const struct public_key *key) {
    *env = (struct env){.clock = clock, .crypto = crypto, .context = context, .key = *key};
    crypto->peer_id(context, key, &env->id);
}

void env_clear(struct env *env) {
    if (env->timers != env->first_timers)
        g_free(env->timers);
    *env = (struct env){0};
}

static struct timer_slot slot_at(const struct env *env, uint32_t position) {
    return env->timers[position - 1];
}

static void place(struct env *env, struct timer_slot slot, uint32_t position) {
    env->timers[position - 1] = slot;
    slot.timer->position = position;
}

/* Moves `slot` from the hole at `position` to where the heap's order wants it. */
static void settle(struct env *env, struct timer_slot slot, uint32_t position) {
    for (; position > 1 && slot_at(env, position / 2).due_us > slot.due_us; position /= 2)
        place(env, slot_at(env, position / 2), position);
    for (uint32_t child = 2 * position; child <= env->timer_count; child = 2 * position) {
        if (child < env->timer_count && slot_at(env, child + 1).due_us < slot_at(env, child).due_us)
            child++;
        if (slot_at(env, child).due_us >= slot.due_us)
            break;
        place(env, slot_at(env, child), position);
        position = child;
    }
    place(env, slot, position);
}

static void resize_heap(struct env *env, uint32_t capacity) {
    struct timer_slot *before = env->timers;
    bool fits_inside = capacity <= G_N_ELEMENTS(env->first_timers);
    env->timers = fits_inside ? env->first_timers : g_new(struct timer_slot, capacity);
    env->timer_capacity = MAX(capacity, G_N_ELEMENTS(env->first_timers));
    for (uint32_t i = 0; i < env->timer_count; i++)
        env->timers[i] = before[i];
    if (before != env->first_timers)
        g_free(before);
}

void timer_start(struct env *env, struct timer *timer, int64_t delay_us) {
    timer->due_us = env_now(env) + MAX(delay_us, 0);
    if (!timer_running(timer)) {
        if (env->timer_count == env->timer_capacity)
            resize_heap(env, 2 * env->timer_capacity);
        timer->position = ++env->timer_count;
    }
    settle(env, (struct timer_slot){timer->due_us, timer}, timer->position);
}

void timer_start_within(struct env *env, struct timer *timer, int64_t delay_us) {
    if (!timer_running(timer) || timer->due_us > env_now(env) + delay_us)
        timer_start(env, timer, delay_us);
}

void timer_stop(struct env *env, struct timer *timer) {
    if (!timer_running(timer))
        return;
    struct timer_slot last = slot_at(env, env->timer_count--);
    if (last.timer != timer)
        settle(env, last, timer->position);
    timer->position = 0;
    if (env->timers != env->first_timers && env->timer_count <= env->timer_capacity / 4)
        resize_heap(env, env->timer_capacity / 2);
}

void env_fire_due_timers(struct env *env) {
    while (env_next_deadline(env) <= env_now(env)) {
        struct timer *timer = slot_at(env, 1).timer;
        timer_stop(env, timer);
        timer->fire(timer->owner);
    }
}

bool env_prefetch(const struct env *env, int64_t due_us, unsigned step) {
    enum { OWNER_BYTES = 192 }; /* Its size is unknown. */
    if (env_next_deadline(env) > due_us)
        return false;
    const struct timer *timer = slot_at(env, 1).timer;
    if (step == 0) {
        prefetch(timer, sizeof *timer);
        return true;
    }
    if (step == 1) {
        prefetch(timer->owner, OWNER_BYTES);
        return timer->prefetch != NULL;
    }
    return timer->prefetch && timer->prefetch(timer->owner, step - 2);
}
