/* One queue that knows every host and costs no messages. */
#include "emulator/baselines/task_queue.h"
#include "emulator/model/scheduler.h"

struct central_settings {
    bool resubmit;
};

static const void *read_settings(const struct scenario *scenario, struct section *own) {
    (void)scenario;
    struct central_settings *settings = section_new(own, struct central_settings, 1);
    settings->resubmit = section_flag(own, "resubmit", true);
    return settings;
}

static void on_job_arrived(void *state, struct work_job *job) {
    task_queue_add(state, job);
}

static void on_host_changed(void *state, struct host *host) {
    if (!host->group->buys)
        task_queue_set_open(state, host, host->up);
}

static void *start(struct world *world, const void *settings) {
    struct task_queue_rules rules = {.resubmit =
                                         ((const struct central_settings *)settings)->resubmit};
    struct task_queue *queue = task_queue_new(world, rules);
    for (uint32_t i = 0; i < world->scenario->seller_count; i++)
        on_host_changed(queue, &world->hosts[i]);
    return queue;
}

static void release(void *state) {
    task_queue_free(state);
}

const struct scheduler central_scheduler = {
    .name = "central",
    .summary = "one queue, first come first served, that knows every host",
    .read = read_settings,
    .start = start,
    .job_arrived = on_job_arrived,
    .host_changed = on_host_changed,
    .free = release,
};
