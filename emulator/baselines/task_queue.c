#include "emulator/baselines/task_queue.h"

#include "emulator/baselines/assignment.h"
#include "emulator/baselines/staging.h"
#include "emulator/model/workload.h"

struct worker {
    const struct host *host;
    bool open;
    uint32_t free_cores;
    double free_bytes;
    GList spare; /* In `spare` while it is open and has room; `data` is NULL otherwise. */
    GQueue placements;
};

struct task_queue {
    struct world *world;
    struct task_queue_rules rules;
    struct staging *staging;
    struct worker *workers;
    GQueue tasks, spare;
    /* The least that any job so far has needed, or 0. A host with less free than that is left out
     * of `spare`, so that a search does not visit every busy host. */
    uint32_t least_cores;
    double least_bytes;
};

/* A task on a host: its input travels, it runs, and its output travels back. */
struct placement {
    struct task_queue *queue;
    struct worker *worker;
    struct work_task *task;
    struct work_run run; /* Its `task` is NULL until it starts. */
    struct staged_files files;
    struct event step;
    GList link;
};

static void dispatch(struct task_queue *queue);

static void update_spare(struct task_queue *queue, struct worker *worker) {
    bool has_room = worker->open && worker->free_cores >= queue->least_cores &&
                    worker->free_bytes >= queue->least_bytes;
    if (has_room && !worker->spare.data)
        g_queue_push_tail_link(&queue->spare, &worker->spare);
    else if (!has_room && worker->spare.data)
        g_queue_unlink(&queue->spare, &worker->spare);
    worker->spare.data = has_room ? worker : NULL;
}

static void remove_placement(struct placement *placement) {
    struct worker *worker = placement->worker;
    event_cancel(&placement->queue->world->events, &placement->step);
    g_queue_unlink(&worker->placements, &placement->link);
    worker->free_cores += placement->task->job->cores;
    worker->free_bytes += placement->task->job->memory_bytes;
    g_assert(worker->placements.length > 0 || worker->free_cores == worker->host->cores);
    if (worker->placements.length == 0)
        worker->free_bytes = worker->host->memory_bytes; /* Drops accumulated rounding errors. */
    update_spare(placement->queue, worker);
    g_free(placement);
}

static void transfer(struct placement *placement, enum direction direction, event_handler *next) {
    const struct task_queue_rules *rules = &placement->queue->rules;
    const struct work_job *job = placement->task->job;
    const struct host *host = placement->worker->host;
    struct staging_request request = {
        .task = placement->task,
        .server = rules->file_server ? rules->file_server->index : job->buyer,
        .host = host->index,
        .direction = direction,
        .bytes = job->output_bytes,
        .done = &placement->step,
    };
    if (direction == TO_HOST) {
        bool has_input = rules->has_input && rules->has_input(rules->owner, job, host);
        request.bytes =
            (has_input ? 0 : job->input_bytes) + (rules->forgets_shared ? job->shared_bytes : 0);
        request.needs_shared = !rules->forgets_shared;
    }
    placement->step.fire = next;
    staging_start(placement->queue->staging, &placement->files, request);
}

static void on_delivered(void *owner) {
    struct placement *placement = owner;
    struct task_queue *queue = placement->queue;
    assignment_settle(queue->world, &placement->run);
    remove_placement(placement);
    dispatch(queue);
}

static void on_run_ended(void *owner) {
    struct placement *placement = owner;
    work_run_end(placement->queue->world, &placement->run);
    transfer(placement, FROM_HOST, on_delivered);
}

static void on_input_arrived(void *owner) {
    struct placement *placement = owner;
    struct world *world = placement->queue->world;
    const struct task_queue_rules *rules = &placement->queue->rules;
    placement->run = work_run_start(world, placement->task, placement->worker->host);
    if (rules->started)
        placement->run.length_us = rules->started(rules->owner, &placement->run);
    placement->step.fire = on_run_ended;
    event_schedule(&world->events, &placement->step, world_now(world) + placement->run.length_us);
}

static void place(struct task_queue *queue, struct worker *worker, struct work_task *task) {
    struct placement *placement = g_new(struct placement, 1);
    *placement = (struct placement){.queue = queue,
                                    .worker = worker,
                                    .task = task,
                                    .step.owner = placement,
                                    .link.data = placement};
    g_queue_push_tail_link(&worker->placements, &placement->link);
    g_assert(worker->open && worker->free_cores >= task->job->cores);
    worker->free_cores -= task->job->cores;
    worker->free_bytes -= task->job->memory_bytes;
    update_spare(queue, worker);
    transfer(placement, TO_HOST, on_input_arrived);
}

static struct worker *find_room(const struct task_queue *queue, const struct work_job *job) {
    for (const GList *link = queue->spare.head; link; link = link->next) {
        struct worker *worker = link->data;
        if (job->cores <= worker->free_cores && job->memory_bytes <= worker->free_bytes)
            return worker;
    }
    return NULL;
}

static void dispatch(struct task_queue *queue) {
    for (struct work_task *task; (task = g_queue_peek_head(&queue->tasks));) {
        struct worker *worker = find_room(queue, task->job);
        if (world_now(queue->world) > task->job->deadline_us)
            work_task_fail(queue->world, task, WORK_EXPIRED);
        else if (worker)
            place(queue, worker, task);
        else
            return;
        g_queue_pop_head(&queue->tasks);
    }
}

static void note_needs(struct task_queue *queue, const struct work_job *job) {
    bool first = queue->least_cores == 0;
    if (!first && job->cores >= queue->least_cores && job->memory_bytes >= queue->least_bytes)
        return;
    queue->least_cores = first ? job->cores : MIN(queue->least_cores, job->cores);
    queue->least_bytes = first ? job->memory_bytes : MIN(queue->least_bytes, job->memory_bytes);
    for (uint32_t i = 0; i < queue->world->scenario->seller_count; i++)
        update_spare(queue, &queue->workers[i]);
}

void task_queue_add(struct task_queue *queue, struct work_job *job) {
    note_needs(queue, job);
    bool fits = work_job_fits_any(queue->world, job);
    for (uint32_t i = 0; i < job->task_count; i++) {
        if (fits)
            g_queue_push_tail(&queue->tasks, &job->tasks[i]);
        else
            work_task_fail(queue->world, &job->tasks[i], WORK_REFUSED);
    }
    dispatch(queue);
}

static void lose(struct task_queue *queue, struct placement *placement) {
    staging_abandon(&placement->files);
    if (placement->run.task && placement->run.ended_us == NEVER_US)
        work_run_end(queue->world, &placement->run);
    if (queue->rules.resubmit)
        g_queue_push_head(&queue->tasks, placement->task);
    else
        work_task_fail(queue->world, placement->task, WORK_FAILED);
    remove_placement(placement);
}

void task_queue_set_open(struct task_queue *queue, const struct host *host, bool open) {
    struct worker *worker = &queue->workers[host->index];
    worker->open = open;
    for (GList *link = worker->placements.tail, *before; link && !open; link = before) {
        before = link->prev;
        lose(queue, link->data);
    }
    update_spare(queue, worker);
    dispatch(queue);
}

struct task_queue *task_queue_new(struct world *world, struct task_queue_rules rules) {
    struct task_queue *queue = g_new(struct task_queue, 1);
    *queue = (struct task_queue){.world = world,
                                 .rules = rules,
                                 .staging = staging_new(world),
                                 .workers = g_new(struct worker, world->scenario->seller_count)};
    for (uint32_t i = 0; i < world->scenario->seller_count; i++) {
        const struct host *host = &world->hosts[i];
        queue->workers[i] = (struct worker){
            .host = host, .free_cores = host->cores, .free_bytes = host->memory_bytes};
    }
    return queue;
}

void task_queue_free(struct task_queue *queue) {
    for (uint32_t i = 0; i < queue->world->scenario->seller_count; i++)
        for (GList *link; (link = g_queue_pop_head_link(&queue->workers[i].placements));)
            g_free(link->data);
    g_queue_clear(&queue->tasks);
    staging_free(queue->staging);
    g_free(queue->workers);
    g_free(queue);
}
