/* When a short task goes before a longer one, which lowers the mean wait. Keepers use this among a
 * kind's jobs, and sellers among offers. Steps of one workflow do not pass each other, since
 * putting off its long tasks would make it end later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct waiting_task {
    int64_t work_us; /* Its expected run time at speed 1; 0 if that is not known. */
    int64_t age_us;  /* Of its job. */
    uint32_t cpus;   /* At least 1. */
};

/* A job can be passed until it is as old as so many of its runs. */
enum { PASSED_BY_OWN_BUYER_RUNS = 3, PASSED_BY_OTHERS_RUNS = 1 };

static inline bool can_be_passed_within(struct waiting_task task, uint32_t runs) {
    return task.age_us < task.work_us * runs;
}

/* The job that passes has to be as young, or an endless array would pass every newcomer. */
static inline bool passes_as_shorter(struct waiting_task passer, struct waiting_task task,
                                     uint32_t runs) {
    return passer.work_us > 0 && can_be_passed_within(task, runs) &&
           passer.age_us < task.work_us * runs &&
           1.5 * (double)passer.work_us * passer.cpus <= (double)task.work_us * task.cpus;
}
