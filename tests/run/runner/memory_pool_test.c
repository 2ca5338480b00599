#include "run/runner/memory_pool.h"

#include <setjmp.h>

#include <cmocka.h>

#define MIB (INT64_C(1) << 20)
#define PLENTY (INT64_C(1) << 40)

static struct memory_use use_of(uint8_t job, uint32_t task, uint64_t reserved_mib) {
    return (struct memory_use){
        .job.bytes = {job}, .task = task, .reserved_bytes = reserved_mib * MIB};
}

static void start_holding(struct memory_pool *pool, struct memory_use *use, uint64_t mib) {
    assert_true(memory_pool_enter(pool, use));
    memory_pool_update(pool, use, mib * MIB);
}

static void empty(struct memory_pool *pool) {
    while (pool->uses.head)
        memory_pool_leave(pool, pool->uses.head->data);
    memory_pool_clear(pool);
}

static void test_the_newest_run_without_a_reservation_is_stopped(void **state) {
    (void)state;
    struct memory_pool pool = {.capacity_bytes = 1000 * MIB};
    struct memory_use old = use_of(1, 0, 0), newer = use_of(2, 0, 0), reserved = use_of(3, 0, 300);
    start_holding(&pool, &old, 400);
    start_holding(&pool, &newer, 300);
    start_holding(&pool, &reserved, 300);
    assert_null(memory_pool_evict(&pool, PLENTY));
    memory_pool_update(&pool, &old, 401 * MIB);
    assert_ptr_equal(memory_pool_evict(&pool, PLENTY), &newer);
    assert_null(memory_pool_evict(&pool, PLENTY));
    empty(&pool);
}

static void test_a_machine_that_is_short_stops_only_a_large_run_with_neighbours(void **state) {
    (void)state;
    struct memory_pool pool = {.capacity_bytes = 10000 * MIB};
    struct memory_use old = use_of(1, 0, 0), large = use_of(1, 1, 0), small = use_of(2, 0, 0);
    start_holding(&pool, &old, 400);
    assert_null(memory_pool_evict(&pool, -MIB));
    start_holding(&pool, &large, 300);
    start_holding(&pool, &small, 1);
    assert_null(memory_pool_evict(&pool, MIB));
    assert_ptr_equal(memory_pool_evict(&pool, -MIB), &large);
    assert_null(memory_pool_evict(&pool, -MIB));
    memory_pool_leave(&pool, &large);
    large = use_of(1, 1, 0);
    assert_false(memory_pool_enter(&pool, &large));
    empty(&pool);
}

static void test_a_reservation_waits_only_for_large_runs(void **state) {
    (void)state;
    struct memory_pool pool = {.capacity_bytes = 1000 * MIB};
    struct memory_use old = use_of(1, 0, 0), whole = use_of(2, 0, 1000), tiny = use_of(3, 0, 0);
    start_holding(&pool, &old, 500);
    assert_false(memory_pool_enter(&pool, &whole));
    assert_true(memory_pool_enter(&pool, &tiny));
    assert_null(memory_pool_admit(&pool));
    memory_pool_update(&pool, &old, 10 * MIB);
    assert_ptr_equal(memory_pool_admit(&pool), &whole);
    empty(&pool);
}

enum { SLOTS = 8, TASKS = 200, STEP_MIB = 10, HOLD_STEPS = 50 };

struct seller {
    struct memory_pool pool;
    const uint64_t *needs_mib; /* Of each task. */
    GQueue tasks;              /* One that was stopped is granted again first. */
    struct memory_use uses[SLOTS];
    unsigned steps[SLOTS], done, stops;
};

static void step_slot(struct seller *seller, int slot) {
    struct memory_use *use = &seller->uses[slot];
    if (use->state == MEMORY_OUTSIDE && seller->tasks.length > 0) {
        *use = use_of(1, GPOINTER_TO_UINT(g_queue_pop_head(&seller->tasks)), 0);
        seller->steps[slot] = 0;
        memory_pool_enter(&seller->pool, use);
    }
    if (use->state != MEMORY_RUNNING)
        return;
    uint64_t grown_mib = ++seller->steps[slot] * STEP_MIB, need_mib = seller->needs_mib[use->task];
    memory_pool_update(&seller->pool, use, MIN(grown_mib, need_mib) * MIB);
    if (grown_mib > need_mib + HOLD_STEPS * STEP_MIB) {
        memory_pool_leave(&seller->pool, use);
        seller->done++;
    }
    for (; (use = memory_pool_evict(&seller->pool, PLENTY)); seller->stops++) {
        memory_pool_leave(&seller->pool, use);
        g_queue_push_head(&seller->tasks, GUINT_TO_POINTER(use->task));
    }
    while (memory_pool_admit(&seller->pool))
        continue;
    uint64_t held = 0;
    for (int i = 0; i < SLOTS; i++)
        held += seller->uses[i].state == MEMORY_RUNNING ? seller->uses[i].used_bytes : 0;
    assert_true(held <= seller->pool.capacity_bytes);
}

static void test_every_task_gets_through_with_few_stops_and_little_waiting(void **state) {
    (void)state;
    static const struct {
        const char *name;
        uint64_t usual_mib, every_tenth_mib;
        unsigned stops_max, steps_max;
    } cases[] = {
        /* The least steps, by how many tasks fit at once, are 1,525, 5,427, 30,200 and 3,020. */
        {"all fit", 100, 100, 0, 1600},
        {"three fit", 300, 300, SLOTS, 6500},
        {"each needs everything", 1000, 1000, SLOTS, 31000},
        {"a few need everything", 20, 1000, TASKS / 10, 11000},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint64_t needs_mib[TASKS];
        struct seller seller = {.pool.capacity_bytes = 1000 * MIB, .needs_mib = needs_mib};
        for (unsigned task = 0; task < TASKS; task++) {
            needs_mib[task] = task % 10 ? cases[i].usual_mib : cases[i].every_tenth_mib;
            g_queue_push_tail(&seller.tasks, GUINT_TO_POINTER(task));
        }
        unsigned steps = 0;
        for (; seller.done < TASKS && steps < cases[i].steps_max; steps++)
            for (int slot = 0; slot < SLOTS; slot++)
                step_slot(&seller, slot);
        if (seller.done < TASKS || seller.stops > cases[i].stops_max)
            fail_msg("%s: %u done in %u steps, with %u stops", cases[i].name, seller.done, steps,
                     seller.stops);
        memory_pool_clear(&seller.pool);
    }
}

static void test_suspended_runs_give_way_largest_first_until_the_owner_has_enough(void **state) {
    (void)state;
    struct memory_pool pool = {0};
    struct memory_use small = use_of(1, 0, 0), large = use_of(1, 1, 500), awake = use_of(2, 0, 0);
    start_holding(&pool, &small, 100);
    start_holding(&pool, &large, 400);
    start_holding(&pool, &awake, 900);
    assert_null(memory_pool_reclaim(&pool, -PLENTY));
    small.suspended = large.suspended = true;
    assert_null(memory_pool_reclaim(&pool, 0));
    assert_ptr_equal(memory_pool_reclaim(&pool, -MIB), &large);
    assert_null(memory_pool_reclaim(&pool, -400 * MIB));
    assert_ptr_equal(memory_pool_reclaim(&pool, -401 * MIB), &small);
    assert_null(memory_pool_reclaim(&pool, -PLENTY));
    empty(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_newest_run_without_a_reservation_is_stopped),
        cmocka_unit_test(test_a_machine_that_is_short_stops_only_a_large_run_with_neighbours),
        cmocka_unit_test(test_suspended_runs_give_way_largest_first_until_the_owner_has_enough),
        cmocka_unit_test(test_a_reservation_waits_only_for_large_runs),
        cmocka_unit_test(test_every_task_gets_through_with_few_stops_and_little_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
