#include "run/runner/run.h"

#include "files/disk.h"
#include "files/export.h"

#include <event2/event.h>
#include <unistd.h>

#define JUDGED_FOLDER "result"
#define VALIDATOR_TIME_US (10 * MINUTE_US) /* Unless the job allows itself longer. */

enum phase { PHASE_WAITING, PHASE_ON_A_THREAD, PHASE_EXECUTING, PHASE_ENDING };

struct run {
    struct workshop *workshop;
    const struct run_events *events;
    void *owner;
    const struct call *call;
    uint32_t index, number;
    const struct result *judged;
    struct terms terms; /* The call's, or what a validator gets of them. */

    enum phase phase;
    bool stopped, evicted, started, gathering, confined, may_lend;
    struct event *ending;
    struct task_files *files;
    struct task task;
    struct image_use image;
    struct folder folder;
    struct allotment allotment;
    uint64_t disk_bytes; /* What could be had when its inputs had come. */
    struct memory_use memory;
    struct order order;
    struct berth *execution;
    struct brokered_run *brokered; /* In place of `execution`. */
    GError *error;                 /* Of work on a thread. */
    struct report report;
    int overlay;
};

uint64_t workshop_disk_bytes(const struct workshop *workshop) {
    return files_disk_bytes(workshop->files) + images_unused_bytes(workshop->images);
}

void run_free(struct run *run) {
    struct workshop *workshop = run->workshop;
    if (!run->brokered || broker_release(run->brokered))
        folders_give_back(workshop->folders, &run->folder, run->report.clean, run->overlay);
    allotment_return(&run->allotment, &workshop->stock);
    memory_pool_leave(&workshop->memory, &run->memory);
    images_release(&run->image);
    task_clear(&run->task);
    task_files_free(run->files);
    call_unref(run->call);
    g_clear_pointer(&run->ending, event_free);
    g_clear_error(&run->error);
    g_free(run);
}

static void launch(struct run *run);

static void launch_runs_that_fit(struct workshop *workshop) {
    for (struct memory_use *use; (use = memory_pool_admit(&workshop->memory));)
        launch(use->owner);
}

static void end(void *owner) {
    struct run *run = owner;
    struct workshop *workshop = run->workshop;
    run->phase = PHASE_ENDING;
    struct result *result = &run->report.result;
    if (run->stopped && !run->judged && result->outcome == OUTCOME_SELLER_FAULT) {
        result->outcome = OUTCOME_STOPPED;
        result->detail[0] = '\0';
    }
    run->events->ended(run->owner, result);
    run_free(run);
    launch_runs_that_fit(workshop);
}

static void end_as(struct run *run, enum outcome outcome, const char *detail) {
    run->report.result = (struct result){.outcome = outcome};
    text_assign(run->report.result.detail, REASON_SIZE, detail);
    end(run);
}

static void end_with_error(struct run *run, const GError *error) {
    bool jobs_fault = error->domain == INPUT_ERROR ||
                      g_error_matches(error, FILES_ERROR, FILES_ERROR_INVALID) ||
                      g_error_matches(error, SANDBOX_ERROR, SANDBOX_ERROR_INPUT);
    end_as(run, jobs_fault ? OUTCOME_BAD_INPUT : OUTCOME_SELLER_FAULT, error->message);
}

/* Small work is quicker done than handed to a thread. */
static void perform(struct run *run, bool small, void (*work)(void *), void (*done)(void *)) {
    run->phase = PHASE_ON_A_THREAD;
    if (!small) {
        files_work(run->workshop->files, work, done, run);
        return;
    }
    work(run);
    done(run);
}

/* Gathering. */

static bool has_outputs_to_take(const struct run *run) {
    enum outcome outcome = run->report.result.outcome;
    return task_files_declares_outputs(run->files) && outcome != OUTCOME_DISK_LIMIT &&
           outcome != OUTCOME_OUTPUT_LIMIT && outcome != OUTCOME_SELLER_FAULT;
}

static int open_for_gathering(struct run *run, bool wanted, const char *part) {
    int descriptor = wanted ? folder_open(&run->folder, &run->workshop->site, part) : -1;
    if (wanted && descriptor < 0)
        report_errno(&run->report, "open what the run left");
    return descriptor;
}

static void gather(void *owner) {
    struct run *run = owner;
    const struct stream_report *streams = run->report.streams;
    bool wanted = has_outputs_to_take(run);
    CLOSING int out = open_for_gathering(run, streams[0].in_file, FOLDER_STREAM(0));
    CLOSING int err = open_for_gathering(run, streams[1].in_file, FOLDER_STREAM(1));
    CLOSING int work = open_for_gathering(run, wanted && run->overlay < 0, FOLDER_WORK);
    struct gather_request request = {
        .out = {{streams[0].held, out < 0 ? streams[0].size : 0}, out},
        .err = {{streams[1].held, err < 0 ? streams[1].size : 0}, err},
        .folder = wanted ? MAX(work, run->overlay) : -1,
        .bytes_max = run->order.limits.output_bytes,
    };
    task_files_gather(run->files, &request, &run->report.result);
}

static void prepare(struct run *run);

/* A helper that was killed, here or by Slurm, could not report the streams that it had saved. */
static void find_saved_streams(struct run *run) {
    for (int i = 0; i < RUN_STREAMS; i++) {
        CLOSING int file = folder_open(&run->folder, &run->workshop->site, FOLDER_STREAM(i));
        run->report.streams[i].in_file |= file >= 0;
    }
}

/* The keeper tells the job's own time limit from any other end by `run_us` alone. A run can last
 * longer without passing that limit: when it was starved, or when its end was noticed late. */
static void mark_time_limit(struct run *run) {
    struct result *result = &run->report.result;
    int64_t jobs_us = run->terms.time_limit_us, own_us = run->order.limits.time_us;
    bool timed_out = result->outcome == OUTCOME_TIME_LIMIT;
    if (timed_out && own_us == jobs_us)
        return;
    if (jobs_us > 0)
        result->run_us = MIN(result->run_us, jobs_us - 1);
    if (timed_out && own_us > 0 && result->run_us >= own_us)
        g_strlcat(result->detail, ", set by its seller", sizeof result->detail);
}

static void on_executed(void *owner, const struct report *report, int overlay) {
    struct run *run = owner;
    run->report = *report;
    run->overlay = overlay;
    allotment_return(&run->allotment, &run->workshop->stock);
    memory_pool_leave(&run->workshop->memory, &run->memory);
    mark_time_limit(run);
    if (run->evicted && !run->stopped && report->result.outcome == OUTCOME_SELLER_FAULT)
        text_assign(run->report.result.detail, REASON_SIZE,
                    "the runs together needed more memory than the seller has; --ram avoids this");
    if (report->overlay_refused && !run->stopped) {
        run->workshop->overlay_refused = true;
        folders_give_back(run->workshop->folders, &run->folder, CLEAN_NONE, -1);
        prepare(run);
    } else if (run->judged || (report->result.outcome == OUTCOME_SELLER_FAULT && !run->stopped)) {
        end(run);
    } else {
        if (report->result.outcome != OUTCOME_EXITED)
            find_saved_streams(run);
        bool in_memory = !run->report.streams[0].in_file && !run->report.streams[1].in_file;
        run->gathering = true;
        perform(run, in_memory && !has_outputs_to_take(run), gather, end);
    }
}

/* Executing. */

static void on_usage(void *owner, const struct usage *usage) {
    struct run *run = owner;
    struct workshop *workshop = run->workshop;
    if (run->memory.state == MEMORY_OUTSIDE)
        return;
    memory_pool_update(&workshop->memory, &run->memory, usage->memory_bytes);
    int64_t spare_bytes = memory_spare_on_machine();
    for (struct memory_use *use; (use = memory_pool_evict(&workshop->memory, spare_bytes));) {
        struct run *victim = use->owner;
        victim->evicted = true;
        sandbox_stop(victim->execution);
    }
    launch_runs_that_fit(workshop);
}

static const struct sandbox_events sandbox_events = {on_usage, on_executed};

static uint64_t input_disk_bytes(const struct run *run) {
    struct task_size inputs = task_files_size(run->files);
    return inputs.bytes + inputs.entries * ENTRY_DISK_BYTES;
}

static void complete_order(struct run *run) {
    struct order *order = &run->order;
    memcpy(order->folder, run->folder.name, FOLDER_NAME_SIZE);
    order->limits = stock_limits(&run->workshop->stock, run->disk_bytes, &run->terms);
    order->cpus = run->terms.resources.cpus;
    /* A validator is the owner's own work. */
    order->normal_priority = run->judged || run->workshop->stock.settings.normal_priority;
    order->input_bytes = input_disk_bytes(run);
    order->limits.disk_bytes += order->input_bytes;
}

static bool execute(struct run *run, GError **error) {
    struct workshop *workshop = run->workshop;
    run->allotment.view = (struct view){.unconfined = !run->confined,
                                        .buyer = run->call->buyer,
                                        .image = image_use_path(&run->image)};
    if (!allotment_take(&run->allotment, &workshop->stock, &run->terms,
                        task_files_recipe(run->files)->shares, error))
        return false;
    complete_order(run);
    g_autofree char *folder = folder_path(&run->folder, &workshop->site, NULL);
    g_auto(GStrv) environment =
        allotment_environment(&run->allotment, run->call, &run->task, folder);
    run->execution = sandbox_start(workshop->sandbox, &run->allotment.view, run->order,
                                   run->task.argv, environment, &sandbox_events, run, error);
    return run->execution != NULL;
}

static void on_started_by_slurm(void *owner) {
    struct run *run = owner;
    run->events->started(run->owner);
}

/* A node may still cache what it saw of the folder, so that is never used again. */
static void on_executed_by_slurm(void *owner, const struct report *report) {
    struct report used = *report;
    used.clean = CLEAN_NONE;
    on_executed(owner, &used, -1);
}

static const struct broker_events slurm_events = {on_started_by_slurm, on_executed_by_slurm};

/* An overlay cannot be handed from one machine to another, so inputs must not have been lent. */
static bool is_for_slurm(const struct run *run) {
    return broker_is_open(run->workshop->broker) && !run->judged && !run->order.has_lent;
}

static void hand_to_slurm(struct run *run) {
    complete_order(run);
    struct brief brief = {
        .call = *run->call,
        .run = run->number,
        .task = run->index,
        .order = run->order,
        .settings = run->workshop->stock.settings,
        .image = image_use_path(&run->image),
        .required = task_files_recipe(run->files)->shares,
        .argv = run->task.argv,
        .env = run->task.env,
        .gathering = task_files_memo(run->files),
    };
    brief.settings.unconfined = !run->confined;
    brief.order.normal_priority = true; /* Slurm has set these cores aside for it. */
    run->phase = PHASE_EXECUTING;
    run->brokered = broker_start(run->workshop->broker, &brief, &slurm_events, run);
}

/* Takes up what an earlier process left with Slurm for this seat, which needs no keeper. */
static bool adopt(struct run *run, const struct run_request *request) {
    struct workshop *workshop = run->workshop;
    struct brief brief;
    run->brokered = broker_adopt(workshop->broker, request, &brief, &slurm_events, run);
    if (!run->brokered)
        return false;
    run->phase = PHASE_EXECUTING;
    run->order = brief.order;
    memcpy(run->folder.name, brief.order.folder, FOLDER_NAME_SIZE);
    run->files = task_files_recall(workshop->files, run->call, brief.gathering);
    if (brief.image)
        images_hold_again(workshop->images, brief.image, &run->image);
    brief_clear(&brief);
    return true;
}

static void launch(struct run *run) {
    if (!execute(run, &run->error)) {
        end_with_error(run, run->error);
        return;
    }
    run->phase = PHASE_EXECUTING;
    bool first = !run->started;
    run->started = true;
    if (first)
        run->events->started(run->owner);
}

static void launch_when_memory_allows(struct run *run) {
    run->phase = PHASE_WAITING;
    run->memory = (struct memory_use){.owner = run,
                                      .job = run->call->id,
                                      .task = run->index,
                                      .reserved_bytes = run->terms.resources.ram_bytes};
    if (run->judged || memory_pool_enter(&run->workshop->memory, &run->memory))
        launch(run);
}

static void on_laid_out(void *owner) {
    struct run *run = owner;
    if (run->stopped)
        end_as(run, OUTCOME_SELLER_FAULT, DETAIL_STOPPED);
    else if (run->error)
        end_with_error(run, run->error);
    else if (is_for_slurm(run))
        hand_to_slurm(run);
    else
        launch_when_memory_allows(run);
}

/* Laying out. */

static bool lend(void *owner, const char *path, int file, uint32_t mode, struct timespec date) {
    struct run *run = owner;
    bool lent =
        run->may_lend && folder_lend(&run->folder, &run->workshop->site, path, file, mode, date);
    run->order.has_lent |= lent;
    return lent;
}

static bool put_stdin(struct run *run, int file, uint64_t size) {
    run->order.has_stdin = true;
    return folder_put_stdin(&run->folder, &run->workshop->site, file, size, run->confined,
                            &run->error);
}

static bool put_task_stdin(struct run *run) {
    struct task_file input;
    if (!task_files_open_stdin(run->files, &input, &run->error))
        return false;
    CLOSING int file = input.descriptor;
    return file < 0 || put_stdin(run, file, input.size);
}

static bool put_judged_result(struct run *run, int work) {
    const struct site *site = &run->workshop->site;
    g_autofree char *path = folder_path(&run->folder, site, FOLDER_WORK "/" JUDGED_FOLDER);
    struct export_counts counts = {0};
    if (!export_task(run->workshop->files, &run->call->buyer, run->judged, g_get_real_time(), work,
                     JUDGED_FOLDER, &counts, &run->error) ||
        !site_hand_over(site, path, &run->error))
        return false;
    CLOSING int out = folder_open(&run->folder, site, FOLDER_WORK "/" JUDGED_FOLDER "/stdout");
    return put_stdin(run, out, export_stream_size(run->judged, STREAM_OUT));
}

static bool needs_files(const struct run *run) {
    return task_files_size(run->files).entries > 0 || run->task.standard_input.source ||
           run->judged;
}

static void lay_out(void *owner) {
    struct run *run = owner;
    const struct site *site = &run->workshop->site;
    if ((!run->folder.name[0] && !folder_make(&run->folder, site, &run->error)) ||
        !needs_files(run))
        return;
    CLOSING int work = folder_open(&run->folder, site, FOLDER_WORK);
    uid_t user = run->confined ? site->user : (uid_t)-1;
    if (work < 0)
        sandbox_fail(&run->error, "cannot open a run's folder");
    else if (task_files_lay_out(run->files, work, user, user, &run->error))
        (void)(run->judged ? put_judged_result(run, work) : put_task_stdin(run));
}

static void make_room(struct workshop *workshop, uint64_t bytes) {
    images_evict(workshop->images, files_make_room(workshop->files, bytes));
}

/* Clears as much of the disk as the run may write. Its own inputs are held, so they stay. A limit
 * that only the owner has set says nothing of what the run needs. */
static void make_room_for_run(struct run *run) {
    run->disk_bytes = workshop_disk_bytes(run->workshop);
    uint64_t limit = stock_limits(&run->workshop->stock, run->disk_bytes, &run->terms).disk_bytes;
    if (run->terms.resources.storage_bytes == 0)
        limit = MIN(limit, run->disk_bytes / 2);
    make_room(run->workshop, limit + input_disk_bytes(run));
}

static void prepare(struct run *run) {
    struct workshop *workshop = run->workshop;
    make_room_for_run(run);
    run->order = (struct order){0};
    run->may_lend = run->confined && !workshop->overlay_refused && !is_for_slurm(run);
    bool has_folder = folders_take(workshop->folders, &run->folder);
    perform(run, has_folder && !needs_files(run), lay_out, on_laid_out);
}

/* Fetching. */

static void on_image_ready(void *owner, const GError *error) {
    if (error)
        end_with_error(owner, error);
    else
        prepare(owner);
}

static bool expand(struct run *run, GError **error) {
    struct recipe recipe = *task_files_recipe(run->files);
    if (run->judged) {
        recipe.universe = UNIVERSE_NATIVE;
        recipe.command = recipe.validator;
    }
    struct task task;
    if (!recipe_expand(&recipe, run->index, &task, error))
        return false;
    stock_fit_command(&run->workshop->stock, &run->terms, &task);
    run->task = task;
    return true;
}

static void hold_image(struct run *run, const struct task_file *archive) {
    struct workshop *workshop = run->workshop;
    struct limits limits =
        stock_limits(&workshop->stock, workshop_disk_bytes(workshop), &(struct terms){0});
    run->image = (struct image_use){.ready = on_image_ready, .owner = run};
    if (images_hold(workshop->images, archive, limits.disk_bytes, &run->image))
        prepare(run);
    else
        make_room(workshop, MIN(limits.disk_bytes, workshop_disk_bytes(workshop) / 2));
}

static void on_fetched(void *owner, const GError *error) {
    struct run *run = owner;
    struct task_file image;
    if (error)
        end_with_error(run, error);
    else if (task_files_recipe(run->files)->image && !run->confined)
        end_as(run, OUTCOME_NOT_FOUND, "--image needs a sandbox, and this seller has none");
    else if (!expand(run, &run->error) || !task_files_open_image(run->files, &image, &run->error))
        end_with_error(run, run->error);
    else if (image.descriptor >= 0)
        hold_image(run, &image);
    else
        prepare(run);
}

struct run *run_start(struct workshop *workshop, const struct run_request *request,
                      const struct result *judged, const struct run_events *events, void *owner) {
    struct run *run = g_new0(struct run, 1);
    run->workshop = workshop;
    run->events = events;
    run->owner = owner;
    run->call = call_ref(request->call);
    run->index = request->task;
    run->number = request->run;
    run->judged = judged;
    run->terms = request->call->terms;
    if (judged)
        run->terms =
            (struct terms){.time_limit_us = MAX(run->terms.time_limit_us, VALIDATOR_TIME_US)};
    run->confined = !workshop->stock.settings.unconfined;
    run->overlay = -1;
    if (!judged && adopt(run, request))
        return run;
    run->files = task_files_fetch(workshop->files, request, on_fetched, run);
    task_files_set_lender(run->files, lend, run);
    return run;
}

static void on_stopped_while_waiting(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    end_as(owner, OUTCOME_SELLER_FAULT, DETAIL_STOPPED);
}

void run_stop(struct run *run) {
    run->stopped = true;
    if (run->phase == PHASE_EXECUTING && run->brokered) {
        broker_stop(run->brokered);
    } else if (run->phase == PHASE_EXECUTING) {
        sandbox_stop(run->execution);
    } else if (run->phase == PHASE_ON_A_THREAD && !run->gathering) {
        task_files_interrupt(run->files);
    } else if (run->phase == PHASE_WAITING) {
        memory_pool_leave(&run->workshop->memory, &run->memory);
        images_release(&run->image);
        g_clear_pointer(&run->files, task_files_free);
        run->phase = PHASE_ENDING;
        run->ending = evtimer_new(run->workshop->base, on_stopped_while_waiting, run);
        event_active(run->ending, EV_TIMEOUT, 0);
    }
}

ssize_t run_read_live(const struct run *run, enum stream stream, uint64_t offset, uint8_t *buffer,
                      size_t capacity) {
    if (run->phase != PHASE_EXECUTING)
        return -1;
    CLOSING int file = folder_open(&run->folder, &run->workshop->site, FOLDER_STREAM(stream));
    return file < 0 ? 0 : disk_read(file, buffer, capacity, offset);
}
