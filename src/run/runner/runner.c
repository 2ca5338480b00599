#include "run/runner/runner.h"

#include "run/runner/shell.h"
#include "util/alarm.h"

#define MEMORY_WATCH_US SECOND_US

struct runner {
    struct run_context shared;
    struct runner_events events;
    void *context;
    uint32_t slots;
    GQueue task_runs, prefetches, shells;
    GQueue validations, validations_waiting;
    uint32_t validations_max;
    struct alarm memory_watch; /* Set while a run is suspended. */
};

/* A run of a task, which the core has asked for. */
struct task_run {
    struct runner *runner;
    ticket ticket;
    struct id job;
    uint32_t run_number;
    struct run *run;
};

/* The inputs of a task that waits for a slot. */
struct prefetch {
    struct runner *runner;
    ticket ticket;
    struct task_files *files;
};

/* A run of a job's validator on one result. */
struct validation {
    struct runner *runner;
    struct judging *judging;
    struct run_request request;
    const struct result *result;
    struct run *run;
};

static void on_task_awaits_files(void *owner, const struct transfer_report *report) {
    struct task_run *task_run = owner;
    task_run->runner->events.awaits_files(task_run->runner->context, task_run->ticket, report);
}

static void on_task_awaits_memory(void *owner) {
    struct task_run *task_run = owner;
    task_run->runner->events.awaits_memory(task_run->runner->context, task_run->ticket);
}

static void on_task_started(void *owner) {
    struct task_run *task_run = owner;
    task_run->runner->events.started(task_run->runner->context, task_run->ticket);
}

static void on_task_checkpoint(void *owner, const struct result *checkpoint) {
    struct task_run *task_run = owner;
    task_run->runner->events.checkpoint(task_run->runner->context, task_run->ticket, checkpoint);
}

static void on_task_ended(void *owner, const struct result *result) {
    g_autofree struct task_run *task_run = owner;
    g_queue_remove(&task_run->runner->task_runs, task_run);
    task_run->runner->events.ended(task_run->runner->context, task_run->ticket, result);
}

static struct run *find_run(const struct runner *runner, ticket number) {
    for (GList *link = runner->task_runs.head; link; link = link->next) {
        struct task_run *task_run = link->data;
        if (task_run->ticket == number)
            return task_run->run;
    }
    return NULL;
}

void runner_start(struct runner *runner, ticket number, const struct run_request *request) {
    static const struct run_events events = {on_task_awaits_memory, on_task_started, on_task_ended,
                                             on_task_awaits_files, on_task_checkpoint};
    struct task_run *task_run = g_new(struct task_run, 1);
    *task_run = (struct task_run){runner, number, request->call->id, request->run, NULL};
    g_queue_push_tail(&runner->task_runs, task_run);
    task_run->run = run_start(&runner->shared, request, NULL, &events, task_run);
    const struct run *leader = find_run(runner, request->follows);
    if (leader)
        run_follow(task_run->run, leader);
}

void runner_open_shell(struct runner *runner, const struct run_request *request,
                       const struct shell_request *asked) {
    shell_start(&runner->shared, &runner->shells, request, asked);
}

void runner_stop(struct runner *runner, ticket number, bool grace) {
    struct run *run = find_run(runner, number);
    if (run)
        run_stop(run, grace);
}

static void watch_owners_memory(void *owner) {
    struct runner *runner = owner;
    struct memory_pool *memory = &runner->shared.memory;
    int64_t spare_bytes = memory_spare_for_owner();
    for (struct memory_use *use; (use = memory_pool_reclaim(memory, spare_bytes));) {
        g_message("stopping a suspended run, since the machine is short of memory");
        run_stop(use->owner, true);
    }
    if (memory_pool_has_suspended(memory))
        alarm_set(&runner->memory_watch, MEMORY_WATCH_US);
}

void runner_freeze(struct runner *runner, ticket number, bool frozen) {
    struct run *run = find_run(runner, number);
    if (run)
        run_suspend(run, frozen);
    if (frozen)
        alarm_set(&runner->memory_watch, MEMORY_WATCH_US);
}

void runner_release_checkpoint(struct runner *runner, ticket number, bool taken) {
    struct run *run = find_run(runner, number);
    if (run)
        run_release_checkpoint(run, taken);
}

/* After a failure the run tries again, and reports the cause. */
static void on_prefetched(void *owner, const GError *error) {
    (void)error;
    struct prefetch *prefetch = owner;
    prefetch->runner->events.prefetched(prefetch->runner->context, prefetch->ticket);
}

static bool find_tree(void *cache, const struct id *tree) {
    return tree_cache_hold_unpacked(cache, tree, NULL);
}

/* Half of the disk that is not reserved is left for the runs that gave no --storage. */
void runner_prefetch(struct runner *runner, ticket number, const struct run_request *request,
                     uint64_t reserved_bytes) {
    uint64_t disk_bytes = files_disk_bytes(runner->shared.files);
    uint64_t bytes_max = (disk_bytes - MIN(disk_bytes, reserved_bytes)) / 2;
    struct prefetch *prefetch = g_new(struct prefetch, 1);
    *prefetch = (struct prefetch){
        runner, number,
        task_files_prefetch(runner->shared.files, request, bytes_max, on_prefetched, prefetch)};
    task_files_set_tree_finder(prefetch->files, find_tree, runner->shared.trees);
    g_queue_push_tail(&runner->prefetches, prefetch);
}

static void free_prefetch(void *item) {
    g_autofree struct prefetch *prefetch = item;
    task_files_free(prefetch->files);
}

void runner_end_prefetch(struct runner *runner, ticket number) {
    GList *link = runner->prefetches.head;
    while (((struct prefetch *)link->data)->ticket != number)
        link = link->next;
    free_prefetch(link->data);
    g_queue_delete_link(&runner->prefetches, link);
}

static ssize_t read_live(void *context, const struct id *job, uint32_t run, enum stream stream,
                         uint64_t offset, uint8_t *buffer, size_t capacity) {
    struct runner *runner = context;
    for (GList *link = runner->task_runs.head; link; link = link->next) {
        struct task_run *task_run = link->data;
        if (task_run->run_number == run && id_equal(&task_run->job, job))
            return run_read_live(task_run->run, stream, offset, buffer, capacity);
    }
    return -1;
}

/* A fault of this machine may be temporary, so only then is the result judged again later. */
static enum verdict verdict_of(const struct result *result) {
    if (result->outcome == OUTCOME_SELLER_FAULT) {
        g_warning("cannot run a job's validator: %s", result->detail);
        return VERDICT_UNAVAILABLE;
    }
    return result_succeeded(result) ? VERDICT_ACCEPTED : VERDICT_REFUSED;
}

static void start_validations(struct runner *runner);

static void ignore_progress(void *owner) {
    (void)owner;
}

static void on_validation_ended(void *owner, const struct result *result) {
    g_autofree struct validation *validation = owner;
    g_queue_remove(&validation->runner->validations, validation);
    judging_finish(validation->judging, verdict_of(result));
    start_validations(validation->runner);
}

static void start_validations(struct runner *runner) {
    static const struct run_events events = {ignore_progress, ignore_progress, on_validation_ended,
                                             NULL, NULL};
    while (runner->validations.length < runner->validations_max &&
           runner->validations_waiting.length > 0) {
        struct validation *validation = g_queue_pop_head(&runner->validations_waiting);
        g_queue_push_tail(&runner->validations, validation);
        validation->run = run_start(&runner->shared, &validation->request, validation->result,
                                    &events, validation);
    }
}

static void judge(void *context, struct judging *judging, const struct call *call, uint32_t task,
                  const struct result *result) {
    struct runner *runner = context;
    struct validation *validation = g_new(struct validation, 1);
    *validation = (struct validation){
        runner, judging, {.call = call, .task = task, .keeper = LINK_SELF}, result, NULL};
    g_queue_push_tail(&runner->validations_waiting, validation);
    start_validations(runner);
}

struct runner *runner_new(struct event_base *base, struct files *files, const char *home,
                          const char *folder, const struct sandbox_settings *settings,
                          const struct runner_events *events, void *context, GError **error) {
    struct runner *runner = g_new0(struct runner, 1);
    if (!run_context_init(&runner->shared, base, files, home, folder, settings, error)) {
        g_free(runner);
        return NULL;
    }
    runner->events = *events;
    runner->context = context;
    alarm_init(&runner->memory_watch, base, watch_owners_memory, runner);
    runner->validations_max = g_get_num_processors();
    files_set_runner(files, &(struct files_runner){read_live, judge}, runner);
    return runner;
}

void runner_free(struct runner *runner) {
    if (!runner)
        return;
    struct run_context *shared = &runner->shared;
    files_set_runner(shared->files, NULL, NULL);
    run_context_kill_runs(shared);
    for (struct task_run *task_run; (task_run = g_queue_pop_head(&runner->task_runs));
         g_free(task_run))
        run_free(task_run->run);
    for (struct validation *validation; (validation = g_queue_pop_head(&runner->validations));
         g_free(validation))
        run_free(validation->run);
    while (runner->shells.head)
        shell_free(runner->shells.head->data);
    g_queue_clear_full(&runner->validations_waiting, g_free);
    g_queue_clear_full(&runner->prefetches, free_prefetch);
    alarm_clear(&runner->memory_watch);
    run_context_clear(shared);
    g_free(runner);
}

void runner_set_slots(struct runner *runner, uint32_t slots) {
    runner->slots = slots;
    worker_pool_reset(runner->shared.workers, slots);
    sandbox_pool_keep_ready(runner->shared.sandboxes, slots,
                            runner->shared.resources.settings.unconfined);
}

void runner_configure(struct runner *runner, const struct sandbox_settings *settings) {
    run_context_configure(&runner->shared, settings);
    runner_set_slots(runner, runner->slots);
}

void runner_use_slurm(struct runner *runner, const struct slurm_settings *settings) {
    slurm_backend_configure(runner->shared.slurm, settings);
}

uint64_t runner_disk_bytes(const struct runner *runner) {
    return run_context_disk_bytes(&runner->shared);
}

struct limits runner_limits(const struct runner *runner) {
    return resource_pool_limits(&runner->shared.resources, runner_disk_bytes(runner),
                                &(struct terms){0});
}
