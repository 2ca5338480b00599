/* One queue, first come first served, that knows every host and costs no messages. A task goes to
 * the host that has had room for longest. It starts again at the front if its host goes down. */
#include "emulator/model/scheduler.h"

struct settings {
    bool resubmit;
};

struct worker {
    const struct host *host;
    uint32_t free_cores;
    double free_bytes;
    GList spare; /* In `spare` while it is up and has a free core; `data` is NULL otherwise. */
    GQueue placements;
};

struct central {
    struct world *world;
    const struct settings *settings;
    struct worker *workers;
    GQueue tasks, spare;
};

/* A task on a host: its input travels, it runs, and its output travels back. */
struct placement {
    struct central *central;
    struct worker *worker;
    struct work_task *task;
    struct work_run run; /* Its `task` is NULL until it starts. */
    struct event step;
    GList link;
};

static void dispatch(struct central *central);

static void update_spare(struct central *central, struct worker *worker) {
    bool has_room = worker->host->up && worker->free_cores > 0;
    if (has_room && !worker->spare.data)
        g_queue_push_tail_link(&central->spare, &worker->spare);
    else if (!has_room && worker->spare.data)
        g_queue_unlink(&central->spare, &worker->spare);
    worker->spare.data = has_room ? worker : NULL;
}

static void remove_placement(struct placement *placement) {
    struct worker *worker = placement->worker;
    event_cancel(&placement->central->world->events, &placement->step);
    g_queue_unlink(&worker->placements, &placement->link);
    worker->free_cores += placement->task->job->cores;
    worker->free_bytes += placement->task->job->memory_bytes;
    if (worker->placements.length == 0)
        worker->free_bytes = worker->host->memory_bytes; /* Sheds rounding errors. */
    update_spare(placement->central, worker);
    g_free(placement);
}

static void step_after(struct placement *placement, int64_t delay_us, event_handler *next) {
    struct world *world = placement->central->world;
    placement->step.fire = next;
    event_schedule(&world->events, &placement->step, world_now(world) + delay_us);
}

static int64_t transfer_us(const struct placement *placement, double bytes) {
    return hosts_transfer_us(placement->central->world, placement->task->job->buyer,
                             placement->worker->host->index, bytes);
}

static void on_delivered(void *owner) {
    struct placement *placement = owner;
    struct central *central = placement->central;
    struct work_task *task = placement->task;
    if (world_now(central->world) > task->job->deadline_us) {
        work_task_fail(central->world, task, WORK_EXPIRED);
    } else {
        work_run_accept(central->world, &placement->run, task->job->reward);
        work_task_succeed(central->world, task, &placement->run);
    }
    remove_placement(placement);
    dispatch(central);
}

static void on_run_ended(void *owner) {
    struct placement *placement = owner;
    work_run_end(placement->central->world, &placement->run);
    step_after(placement, transfer_us(placement, placement->task->job->output_bytes), on_delivered);
}

static void on_input_arrived(void *owner) {
    struct placement *placement = owner;
    placement->run =
        work_run_start(placement->central->world, placement->task, placement->worker->host);
    step_after(placement, placement->run.length_us, on_run_ended);
}

static void place(struct central *central, struct worker *worker, struct work_task *task) {
    struct placement *placement = g_new(struct placement, 1);
    *placement = (struct placement){.central = central,
                                    .worker = worker,
                                    .task = task,
                                    .step.owner = placement,
                                    .link.data = placement};
    g_queue_push_tail_link(&worker->placements, &placement->link);
    worker->free_cores -= task->job->cores;
    worker->free_bytes -= task->job->memory_bytes;
    update_spare(central, worker);
    step_after(placement, transfer_us(placement, task->job->input_bytes), on_input_arrived);
}

static struct worker *find_room(const struct central *central, const struct work_job *job) {
    for (const GList *link = central->spare.head; link; link = link->next) {
        struct worker *worker = link->data;
        if (job->cores <= worker->free_cores && job->memory_bytes <= worker->free_bytes)
            return worker;
    }
    return NULL;
}

static void dispatch(struct central *central) {
    for (struct work_task *task; (task = g_queue_peek_head(&central->tasks));) {
        struct worker *worker = find_room(central, task->job);
        if (world_now(central->world) > task->job->deadline_us)
            work_task_fail(central->world, task, WORK_EXPIRED);
        else if (worker)
            place(central, worker, task);
        else
            return;
        g_queue_pop_head(&central->tasks);
    }
}

static bool fits_any_host(const struct world *world, const struct work_job *job) {
    for (uint32_t i = 0; i < world->scenario->seller_count; i++)
        if (work_job_fits(job, &world->hosts[i]))
            return true;
    return false;
}

static void on_job_arrived(void *state, struct work_job *job) {
    struct central *central = state;
    bool fits = fits_any_host(central->world, job);
    for (uint32_t i = 0; i < job->task_count; i++) {
        if (fits)
            g_queue_push_tail(&central->tasks, &job->tasks[i]);
        else
            work_task_fail(central->world, &job->tasks[i], WORK_REFUSED);
    }
    dispatch(central);
}

static void lose(struct central *central, struct placement *placement) {
    if (placement->run.task && placement->run.ended_us == NEVER_US)
        work_run_end(central->world, &placement->run);
    if (central->settings->resubmit)
        g_queue_push_head(&central->tasks, placement->task);
    else
        work_task_fail(central->world, placement->task, WORK_FAILED);
    remove_placement(placement);
}

static void on_host_changed(void *state, struct host *host) {
    struct central *central = state;
    if (host->group->buys)
        return;
    struct worker *worker = &central->workers[host->index];
    for (GList *link = worker->placements.tail, *before; link; link = before) {
        before = link->prev;
        lose(central, link->data);
    }
    update_spare(central, worker);
    dispatch(central);
}

static const void *read_settings(const struct scenario *scenario, struct section *own) {
    (void)scenario;
    struct settings *settings = section_new(own, struct settings, 1);
    settings->resubmit = section_flag(own, "resubmit", true);
    return settings;
}

static void *start(struct world *world, const void *settings) {
    struct central *central = g_new0(struct central, 1);
    central->world = world;
    central->settings = settings;
    central->workers = g_new(struct worker, world->scenario->seller_count);
    for (uint32_t i = 0; i < world->scenario->seller_count; i++) {
        const struct host *host = &world->hosts[i];
        central->workers[i] = (struct worker){
            .host = host, .free_cores = host->cores, .free_bytes = host->memory_bytes};
        update_spare(central, &central->workers[i]);
    }
    return central;
}

static void release(void *state) {
    struct central *central = state;
    for (uint32_t i = 0; i < central->world->scenario->seller_count; i++)
        for (GList *link; (link = g_queue_pop_head_link(&central->workers[i].placements));)
            g_free(link->data);
    g_queue_clear(&central->tasks);
    g_free(central->workers);
    g_free(central);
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
