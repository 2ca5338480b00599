/* For stories about one long task: where each of its runs started, and how far on. */
#pragma once

#include "tests/simulation/story.h"

#define TASK_US (10 * HOUR_US)
#define INTERVAL_US (10 * MINUTE_US)
enum { STARTS_MAX = 64 };

struct long_task {
    struct id job;
    uint32_t count;
    struct {
        uint32_t node;
        int64_t behind_us; /* The work in the checkpoint that it went on from. */
    } starts[STARTS_MAX];
};

static inline void long_task_note_start(struct testbed *bed, struct node *node,
                                        const struct run_request *request, struct run_plan *plan) {
    struct long_task *task = bed->owner;
    assert_in_range(task->count, 0, STARTS_MAX - 1);
    task->starts[task->count].node = node->index;
    task->starts[task->count++].behind_us =
        llround(plan->resumed.done * (double)request->call->terms.estimate_us);
}

/* Its sellers suspend their runs when their owners come back. It has been started. */
static inline struct testbed *long_task_market(void **state, uint32_t sellers,
                                               struct long_task *task) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, sellers);
    *task = (struct long_task){0};
    bed->owner = task;
    bed->adjust_run = long_task_note_start;
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++) {
        bed->members[i].script.checkpoint_every_us = INTERVAL_US;
        bed->members[i].settings.seller.only_when_idle = true;
        bed->members[i].settings.seller.suspends = true;
    }
    testbed_start(bed);
    return bed;
}

/* Waits for the task's run of that number, from 0, and gives its seller. */
static inline uint32_t long_task_await_start(struct testbed *bed, uint32_t number) {
    const struct long_task *task = bed->owner;
    assert_within(bed, 20 * MINUTE_US, task->count > number);
    return task->starts[number].node;
}

/* With checkpoints, and of TASK_US unless `terms` has an estimate. Gives its first seller. */
static inline uint32_t long_task_submit(struct testbed *bed, struct terms terms) {
    terms.checkpoints = true;
    terms.estimate_us = terms.estimate_us ? terms.estimate_us : TASK_US;
    ((struct long_task *)bed->owner)->job = testbed_submit(bed, BUYER, KEEPER, terms);
    return long_task_await_start(bed, 0);
}

static inline struct checkpoint_rows long_task_rows(const struct testbed *bed, uint32_t node) {
    const struct long_task *task = bed->owner;
    return checkpoint_rows_of(audit_book(bed->audit, &bed->nodes[node], &task->job), 0);
}

#define assert_goes_on_from(task, number, expected_us)                                             \
    assert_in_range((task).starts[number].behind_us, expected_us, (expected_us) + SECOND_US)
