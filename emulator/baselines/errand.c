#include "emulator/baselines/errand.h"

static void step_after(struct errand *errand, int64_t delay_us, event_handler *next) {
    errand->step = event_of(next, errand);
    event_schedule(&errand->world->events, &errand->step, world_now(errand->world) + delay_us);
}

void errand_settle(struct world *world, const struct work_run *run) {
    struct work_task *task = run->task;
    if (world_now(world) > task->job->deadline_us) {
        work_task_fail(world, task, WORK_EXPIRED);
    } else {
        work_run_accept(world, run, task->job->reward);
        work_task_succeed(world, task, run);
    }
}

static void on_delivered(void *owner) {
    struct errand *errand = owner;
    struct work_task *task = g_steal_pointer(&errand->task);
    errand_settle(errand->world, &errand->run);
    errand->ended(errand->owner, task);
}

static void on_run_ended(void *owner) {
    struct errand *errand = owner;
    work_run_end(errand->world, &errand->run);
    step_after(errand, errand->outbound_us, on_delivered);
}

static void on_input_arrived(void *owner) {
    struct errand *errand = owner;
    errand->run = work_run_start_on(errand->world, errand->task, errand->host, errand->run.cores,
                                    errand->run.speed);
    step_after(errand, errand->run.length_us, on_run_ended);
}

void errand_start(struct errand *errand, struct work_task *task, struct errand_plan plan) {
    g_assert(!errand->task);
    errand->task = task;
    errand->run = (struct work_run){.cores = plan.cores, .speed = plan.speed};
    errand->outbound_us = plan.outbound_us;
    step_after(errand, plan.inbound_us, on_input_arrived);
}

struct work_task *errand_abort(struct errand *errand) {
    if (!errand->task)
        return NULL;
    event_cancel(&errand->world->events, &errand->step);
    if (errand->run.ended_us == NEVER_US)
        work_run_end(errand->world, &errand->run);
    return g_steal_pointer(&errand->task);
}
