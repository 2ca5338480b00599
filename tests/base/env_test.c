#include "base/env.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { ALARMS = 200, STEPS = 20000 };

struct alarm {
    struct timer timer;
    const struct clock *clock;
    int64_t expected_us; /* NEVER_US while it should be stopped. */
};

static void ring(void *owner) {
    struct alarm *alarm = owner;
    assert_int_equal(alarm->expected_us, alarm->clock->now_us);
    alarm->expected_us = NEVER_US;
}

static void act_at_random(struct env *env, struct alarm *alarm, GRand *rand) {
    int64_t delay_us = g_rand_int_range(rand, 0, 1000), due_us = env_now(env) + delay_us;
    int action = g_rand_int_range(rand, 0, 3);
    if (action == 0) {
        timer_start(env, &alarm->timer, delay_us);
        alarm->expected_us = due_us;
    } else if (action == 1) {
        timer_start_within(env, &alarm->timer, delay_us);
        alarm->expected_us = MIN(alarm->expected_us, due_us);
    } else {
        timer_stop(env, &alarm->timer);
        alarm->expected_us = NEVER_US;
    }
}

static void test_timers_fire_exactly_when_last_set(void **state) {
    (void)state;
    struct clock clock = {0};
    struct env env = {.clock = &clock};
    struct alarm alarms[ALARMS];
    for (size_t i = 0; i < ALARMS; i++)
        alarms[i] = (struct alarm){timer_of(ring, &alarms[i]), &clock, NEVER_US};
    GRand *rand = g_rand_new_with_seed(1);
    for (int step = 0; step < STEPS; step++) {
        act_at_random(&env, &alarms[g_rand_int_range(rand, 0, ALARMS)], rand);
        int64_t earliest_us = NEVER_US;
        for (size_t i = 0; i < ALARMS; i++)
            earliest_us = MIN(earliest_us, alarms[i].expected_us);
        assert_int_equal(env_next_deadline(&env), earliest_us);
        if (step % 8 == 0 && earliest_us != NEVER_US) {
            clock.now_us = earliest_us;
            env_fire_due_timers(&env);
        }
    }
    g_rand_free(rand);
    env_clear(&env);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_timers_fire_exactly_when_last_set)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
