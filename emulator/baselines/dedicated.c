/* The paper's reference: every task gets a server of its own, of speed 1, the moment it arrives. */
#include "emulator/model/scheduler.h"
#include "emulator/model/workload.h"

struct lease {
    struct world *world;
    struct work_run run;
};

static void on_run_ended(void *owner) {
    struct lease *lease = owner;
    work_run_end(lease->world, &lease->run);
    work_run_accept(lease->world, &lease->run, 0);
    work_task_succeed(lease->world, lease->run.task, &lease->run);
    g_free(lease);
}

static void on_job_arrived(void *state, struct work_job *job) {
    struct world *world = state;
    for (uint32_t i = 0; i < job->task_count; i++) {
        struct lease *lease = g_new(struct lease, 1);
        *lease = (struct lease){world, work_run_start(world, &job->tasks[i], NULL)};
        events_post(&world->events, world_now(world) + lease->run.length_us, on_run_ended, lease);
    }
}

static void *start(struct world *world, const void *settings) {
    (void)settings;
    return world;
}

static void release(void *state) {
    struct world *world = state;
    events_release(&world->events, on_run_ended, g_free);
}

const struct scheduler dedicated_scheduler = {
    .name = "dedicated",
    .summary = "a server of its own for every task, with no queue",
    .start = start,
    .job_arrived = on_job_arrived,
    .free = release,
};
