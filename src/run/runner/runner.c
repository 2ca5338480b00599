#include "run/runner/runner.h"

#include "run/runner/run.h"

struct runner {
    struct workshop workshop;
    struct runner_events events;
    void *context;
    uint32_t slots;
    GQueue seats;
    GQueue trials, trials_waiting;
    uint32_t trials_max;
};

/* A run for the market. */
struct seat {
    struct runner *runner;
    ticket ticket;
    struct id job;
    uint32_t run_number;
    struct run *run;
};

/* A run of a validator. */
struct trial {
    struct runner *runner;
    struct judging *judging;
    struct run_request request;
    const struct result *result;
    struct run *run;
};

static void on_seat_started(void *owner) {
    struct seat *seat = owner;
    seat->runner->events.started(seat->runner->context, seat->ticket);
}

static void on_seat_ended(void *owner, const struct result *result) {
    g_autofree struct seat *seat = owner;
    g_queue_remove(&seat->runner->seats, seat);
    seat->runner->events.ended(seat->runner->context, seat->ticket, result);
}

void runner_start(struct runner *runner, ticket number, const struct run_request *request) {
    static const struct run_events events = {on_seat_started, on_seat_ended};
    struct seat *seat = g_new(struct seat, 1);
    *seat = (struct seat){runner, number, request->call->id, request->run, NULL};
    g_queue_push_tail(&runner->seats, seat);
    seat->run = run_start(&runner->workshop, request, NULL, &events, seat);
}

void runner_stop(struct runner *runner, ticket number) {
    for (GList *link = runner->seats.head; link; link = link->next) {
        struct seat *seat = link->data;
        if (seat->ticket == number)
            run_stop(seat->run);
    }
}

static ssize_t read_live(void *context, const struct id *job, uint32_t run, enum stream stream,
                         uint64_t offset, uint8_t *buffer, size_t capacity) {
    struct runner *runner = context;
    for (GList *link = runner->seats.head; link; link = link->next) {
        struct seat *seat = link->data;
        if (seat->run_number == run && id_equal(&seat->job, job))
            return run_read_live(seat->run, stream, offset, buffer, capacity);
    }
    return -1;
}

/* Only a fault of this machine may pass, so only then is the result worth offering again. */
static enum verdict verdict_of(const struct result *result) {
    if (result->outcome == OUTCOME_SELLER_FAULT) {
        g_warning("cannot run a job's validator: %s", result->detail);
        return VERDICT_UNAVAILABLE;
    }
    return result_succeeded(result) ? VERDICT_ACCEPTED : VERDICT_REFUSED;
}

static void start_trials(struct runner *runner);

static void on_trial_started(void *owner) {
    (void)owner;
}

static void on_trial_ended(void *owner, const struct result *result) {
    g_autofree struct trial *trial = owner;
    g_queue_remove(&trial->runner->trials, trial);
    judging_finish(trial->judging, verdict_of(result));
    start_trials(trial->runner);
}

static void start_trials(struct runner *runner) {
    static const struct run_events events = {on_trial_started, on_trial_ended};
    while (runner->trials.length < runner->trials_max && runner->trials_waiting.length > 0) {
        struct trial *trial = g_queue_pop_head(&runner->trials_waiting);
        g_queue_push_tail(&runner->trials, trial);
        trial->run = run_start(&runner->workshop, &trial->request, trial->result, &events, trial);
    }
}

static void judge(void *context, struct judging *judging, const struct call *call, uint32_t task,
                  const struct result *result) {
    struct runner *runner = context;
    struct trial *trial = g_new(struct trial, 1);
    *trial = (struct trial){
        runner, judging, {.call = call, .task = task, .keeper = LINK_SELF}, result, NULL};
    g_queue_push_tail(&runner->trials_waiting, trial);
    start_trials(runner);
}

struct runner *runner_new(struct event_base *base, struct files *files, const char *home,
                          const struct sandbox_settings *settings,
                          const struct runner_events *events, void *context, GError **error) {
    struct runner *runner = g_new0(struct runner, 1);
    struct workshop *workshop = &runner->workshop;
    if (!site_open(&workshop->site, home, error)) {
        site_clear(&workshop->site);
        g_free(runner);
        return NULL;
    }
    runner->events = *events;
    runner->context = context;
    runner->trials_max = g_get_num_processors();
    workshop->base = base;
    workshop->files = files;
    workshop->sandbox = sandbox_new(base, &workshop->site);
    workshop->folders = folders_new(files, &workshop->site);
    workshop->images = images_new(files, &workshop->site, workshop->folders, workshop->sandbox);
    workshop->broker = broker_new(base, files, &workshop->site, workshop->folders);
    stock_set(&workshop->stock, settings);
    workshop->memory.capacity_bytes = settings->ram_bytes;
    files_set_runner(files, &(struct files_runner){read_live, judge}, runner);
    return runner;
}

void runner_free(struct runner *runner) {
    if (!runner)
        return;
    struct workshop *workshop = &runner->workshop;
    files_set_runner(workshop->files, NULL, NULL);
    sandbox_free(workshop->sandbox);
    folders_close(workshop->folders);
    for (struct seat *seat; (seat = g_queue_pop_head(&runner->seats)); g_free(seat))
        run_free(seat->run);
    for (struct trial *trial; (trial = g_queue_pop_head(&runner->trials)); g_free(trial))
        run_free(trial->run);
    g_queue_clear_full(&runner->trials_waiting, g_free);
    memory_pool_clear(&workshop->memory);
    broker_free(workshop->broker);
    images_free(workshop->images);
    folders_free(workshop->folders);
    stock_clear(&workshop->stock);
    site_clear(&workshop->site);
    g_free(runner);
}

void runner_set_slots(struct runner *runner, uint32_t slots) {
    runner->slots = slots;
    sandbox_keep_ready(runner->workshop.sandbox, slots, runner->workshop.stock.settings.unconfined);
}

void runner_configure(struct runner *runner, const struct sandbox_settings *settings) {
    stock_set(&runner->workshop.stock, settings);
    runner->workshop.memory.capacity_bytes = settings->ram_bytes;
    runner_set_slots(runner, runner->slots);
}

void runner_use_slurm(struct runner *runner, const struct slurm_settings *settings) {
    broker_configure(runner->workshop.broker, settings);
}

uint64_t runner_disk_bytes(const struct runner *runner) {
    return workshop_disk_bytes(&runner->workshop);
}

struct limits runner_limits(const struct runner *runner) {
    return stock_limits(&runner->workshop.stock, runner_disk_bytes(runner), &(struct terms){0});
}
