#include "emulator/baselines/assignment.h"

#include "emulator/model/workload.h"

static void step_after(struct assignment *assignment, int64_t delay_us, event_handler *next) {
    assignment->step = event_of(next, assignment);
    event_schedule(&assignment->world->events, &assignment->step,
                   world_now(assignment->world) + delay_us);
}

/* `planned_us` counts only if the files do not share links. */
static void transfer(struct assignment *assignment, enum direction direction, int64_t planned_us,
                     event_handler *next) {
    const struct work_job *job = assignment->task->job;
    struct staging_request request = {
        .task = assignment->task,
        .server = job->buyer,
        .host = assignment->host->index,
        .direction = direction,
        .bytes = direction == TO_HOST ? job->input_bytes : job->output_bytes,
        .needs_shared = direction == TO_HOST,
        .done = &assignment->step,
    };
    if (assignment->staging) {
        assignment->step = event_of(next, assignment);
        staging_start(assignment->staging, &assignment->files, request);
        return;
    }
    staging_count(assignment->world, request.task, request.host, direction,
                  request.bytes + (request.needs_shared ? job->shared_bytes : 0));
    step_after(assignment, planned_us, next);
}

void assignment_settle(struct world *world, const struct work_run *run) {
    struct work_task *task = run->task;
    if (world_now(world) > task->job->deadline_us) {
        work_task_fail(world, task, WORK_EXPIRED);
    } else {
        work_run_accept(world, run, task->job->reward);
        work_task_succeed(world, task, run);
    }
}

static void on_delivered(void *owner) {
    struct assignment *assignment = owner;
    struct work_task *task = g_steal_pointer(&assignment->task);
    assignment_settle(assignment->world, &assignment->run);
    assignment->ended(assignment->owner, task);
}

static void on_run_ended(void *owner) {
    struct assignment *assignment = owner;
    work_run_end(assignment->world, &assignment->run);
    transfer(assignment, FROM_HOST, assignment->outbound_us, on_delivered);
}

static void on_input_arrived(void *owner) {
    struct assignment *assignment = owner;
    assignment->run = work_run_start_on(assignment->world, assignment->task, assignment->host,
                                        assignment->run.cores, assignment->run.speed);
    step_after(assignment, assignment->run.length_us, on_run_ended);
}

void assignment_start(struct assignment *assignment, struct work_task *task,
                      struct assignment_plan plan) {
    g_assert(!assignment->task);
    assignment->task = task;
    assignment->run = (struct work_run){.cores = plan.cores, .speed = plan.speed};
    assignment->outbound_us = plan.outbound_us;
    transfer(assignment, TO_HOST, plan.inbound_us, on_input_arrived);
}

struct work_task *assignment_abort(struct assignment *assignment) {
    if (!assignment->task)
        return NULL;
    staging_abandon(&assignment->files);
    event_cancel(&assignment->world->events, &assignment->step);
    if (assignment->run.ended_us == NEVER_US)
        work_run_end(assignment->world, &assignment->run);
    return g_steal_pointer(&assignment->task);
}
