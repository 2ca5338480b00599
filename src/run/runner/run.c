#include "run/runner/run.h"

#include "files/export.h"
#include "files/package/declared_outputs.h"
#include "files/store/disk.h"
#include "run/runner/checkpointer.h"
#include "run/runner/run_trees.h"
#include "run/runner/slot.h"
#include "run/runner/task_stdin.h"
#include "run/runner/undeclared.h"
#include "run/runner/worker_turn.h"

#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

#define JUDGED_FOLDER "result"
#define VALIDATOR_TIME_US (10 * MINUTE_US) /* Unless the job allows itself longer. */

enum { FEW_FILES_BYTES = 256 << 10, SENT_STDIN_BYTES_MAX = 64 << 10 };

enum phase { PHASE_WAITING, PHASE_ON_A_THREAD, PHASE_EXECUTING, PHASE_ENDING };

struct run {
    struct run_context *shared;
    const struct run_events *events;
    void *owner;
    const struct call *call;
    uint32_t index, number;
    const struct result *judged;
    const struct shell_request *shell;
    struct terms terms; /* The call's terms. A validator has only a time limit. */

    enum phase phase;
    bool stopped, evicted, started, gathering, confined, may_link;
    struct event *ending;
    struct task_files *files;
    struct task task;
    struct task_stdin input; /* Until it is sent, or is in the folder. */
    struct run_trees *trees;
    struct run_folder folder;
    struct allocation allocation;
    uint64_t disk_bytes; /* The disk that was available when its inputs had arrived. */
    struct memory_use memory;
    struct slot slot;
    struct run_spec spec;
    struct sandbox *sandbox;  /* NULL once the command has ended. */
    struct worker_turn *turn; /* Unless the job has no worker, or the run is in Slurm or a shell. */
    struct checkpointer *checkpointer; /* Beside `sandbox`, if the task has checkpoints. */
    struct id kept_checkpoint;         /* As in struct gather_request. */
    struct snapshot *pending;          /* Stands in for last files that are no checkpoint. */
    struct slurm_run *in_slurm;        /* In place of `sandbox`. */
    GError *error;                     /* Of work on a thread. */
    struct run_report report;
    int overlay;
};

/* A validator or a shell is this peer's own work, and yields no result for the market. */
static bool is_own(const struct run *run) {
    return run->judged || run->shell;
}

static bool is_warm(const struct run *run) {
    return worker_turn_is_warm(run->turn);
}

void run_free(struct run *run) {
    struct run_context *shared = run->shared;
    if (!run->in_slurm || slurm_run_free(run->in_slurm))
        folder_pool_give_back(shared->folders, &run->folder, run->report.clean, run->overlay);
    worker_turn_free(run->turn);
    allocation_return(&run->allocation, &shared->resources);
    memory_pool_leave(&shared->memory, &run->memory);
    slot_clear(&run->slot);
    run_trees_free(run->trees);
    task_clear(&run->task);
    task_stdin_clear(&run->input);
    checkpointer_free(run->checkpointer);
    snapshot_free(run->pending);
    task_files_free(run->files);
    call_unref(run->call);
    g_clear_pointer(&run->ending, event_free);
    g_clear_error(&run->error);
    g_free(run);
}

static void launch(struct run *run);

static void launch_runs_that_fit(struct run_context *shared) {
    for (struct memory_use *use; (use = memory_pool_admit(&shared->memory));)
        launch(use->owner);
}

static void release_worker(struct run *run) {
    worker_turn_end(g_steal_pointer(&run->turn),
                    run->report.worker_waits && run->report.result.outcome != OUTCOME_SELLER_FAULT);
}

static void end(void *owner) {
    struct run *run = owner;
    struct run_context *shared = run->shared;
    run->phase = PHASE_ENDING;
    struct result *result = &run->report.result;
    if (run->stopped && !run->judged && result->outcome == OUTCOME_SELLER_FAULT) {
        result->outcome = OUTCOME_STOPPED;
        result->detail[0] = '\0';
    }
    release_worker(run);
    run->events->ended(run->owner, result);
    run_free(run);
    launch_runs_that_fit(shared);
}

static void end_as(struct run *run, enum outcome outcome, const char *detail) {
    run->report.result = (struct result){.outcome = outcome};
    text_assign(run->report.result.detail, REASON_SIZE, detail);
    end(run);
}

static void end_with_error(struct run *run, const GError *error) {
    g_assert(error);
    if (g_error_matches(error, FILES_ERROR, FILES_ERROR_LOST) && !run->judged) {
        end_as(run, OUTCOME_INPUT_LOST, error->message);
        return;
    }
    bool jobs_fault =
        error->domain == INPUT_ERROR || g_error_matches(error, FILES_ERROR, FILES_ERROR_INVALID);
    end_as(run, jobs_fault ? OUTCOME_BAD_INPUT : OUTCOME_SELLER_FAULT, error->message);
}

/* Small work is quicker done than handed to a thread. */
static void perform(struct run *run, bool small, void (*work)(void *), void (*done)(void *)) {
    run->phase = PHASE_ON_A_THREAD;
    if (!small) {
        files_work(run->shared->files, work, done, run);
        return;
    }
    work(run);
    done(run);
}

/* Gathering. */

static bool has_outputs_to_take(const struct run *run) {
    enum outcome outcome = run->report.result.outcome;
    return task_files_declares_files(run->files) && outcome != OUTCOME_DISK_LIMIT &&
           outcome != OUTCOME_OUTPUT_LIMIT && outcome != OUTCOME_SELLER_FAULT &&
           outcome != OUTCOME_STOPPED;
}

static bool has_checkpoint_to_take(const struct run *run) {
    return checkpointer_trusts_files(run->checkpointer, &run->spec, &run->report);
}

static int open_for_gathering(struct run *run, bool wanted, const char *part) {
    int descriptor = wanted ? folder_open(&run->folder, &run->shared->area, part) : -1;
    if (wanted && descriptor < 0)
        report_errno(&run->report, "open what the run left");
    return descriptor;
}

static void note_undeclared_files(struct run *run) {
    struct result *result = &run->report.result;
    if (!result_succeeded(result) || (run->report.clean & CLEAN_WORK) ||
        task_files_declares_files(run->files) || run->spec.has_checkpoints || run->spec.is_worker)
        return;
    CLOSING int work = folder_open(&run->folder, &run->shared->area, FOLDER_WORK);
    undeclared_note(work, result);
}

/* A few small files take less time to delete than to hand to another thread. The next run then has
 * the same folder, which its sandbox has mounted already. */
static bool is_emptied_at_once(const struct run *run) {
    return run->report.clean == CLEAN_ONCE_EMPTIED && run->report.left_bytes <= FEW_FILES_BYTES;
}

static void gather(void *owner) {
    struct run *run = owner;
    const struct stream_report *streams = run->report.streams;
    bool wanted = has_outputs_to_take(run) || has_checkpoint_to_take(run);
    CLOSING int out = open_for_gathering(run, streams[0].in_file, FOLDER_STREAM(0));
    CLOSING int err = open_for_gathering(run, streams[1].in_file, FOLDER_STREAM(1));
    CLOSING int work = open_for_gathering(run, wanted, FOLDER_WORK);
    struct gather_request request = {
        .out = {{streams[0].held, out < 0 ? streams[0].size : 0}, out},
        .err = {{streams[1].held, err < 0 ? streams[1].size : 0}, err},
        .folder = wanted && run->overlay >= 0 ? run->overlay : work,
        .written_folder = run->report.worker_waits ? -1 : work,
        .bytes_max = run->spec.limits.output_bytes,
        .skips_outputs = !has_outputs_to_take(run) && wanted,
        .takes_checkpoint = has_checkpoint_to_take(run),
        .kept_checkpoint = run->kept_checkpoint,
    };
    if (run->pending && snapshot_commit(run->pending, NULL))
        request.earlier_checkpoint = snapshot_result(run->pending);
    task_files_gather(run->files, &request, &run->report.result);
    note_undeclared_files(run);
    if (is_emptied_at_once(run))
        run->report.clean = folder_renew(&run->folder, &run->shared->area, run->report.clean)
                                ? CLEAN_ALL
                                : CLEAN_NONE;
    if (run->turn && (out >= 0 || err >= 0))
        folder_remove_streams(&run->folder, &run->shared->area);
    if (run->turn && work >= 0)
        worker_turn_clear_up(run->turn, &run->task, work);
}

static void on_gathered(void *owner) {
    struct run *run = owner;
    task_files_note_gathered(run->files, &run->report.result);
    end(run);
}

static void prepare(struct run *run);

/* For a task that has not begun, and cannot as it was prepared. */
static void start_over(struct run *run) {
    release_worker(run);
    folder_pool_give_back(run->shared->folders, &run->folder, CLEAN_NONE, -1);
    memory_pool_leave(&run->shared->memory, &run->memory);
    g_clear_error(&run->error);
    run->report = (struct run_report){0};
    run->evicted = false;
    prepare(run);
}

/* A helper that was killed, here or by Slurm, could not report the streams that it had saved. */
static void find_saved_streams(struct run *run) {
    for (int i = 0; i < RUN_STREAMS; i++) {
        CLOSING int file = folder_open(&run->folder, &run->shared->area, FOLDER_STREAM(i));
        run->report.streams[i].in_file |= file >= 0;
    }
}

/* The keeper tells the job's own time limit from any other end by `run_us` alone. A run can last
 * longer without passing that limit: when it was starved, or when its end was noticed late. */
static void mark_time_limit(struct run *run) {
    struct result *result = &run->report.result;
    int64_t jobs_us = run->terms.time_limit_us, own_us = run->spec.limits.time_us;
    bool timed_out = result->outcome == OUTCOME_TIME_LIMIT;
    if (timed_out && own_us == jobs_us)
        return;
    if (jobs_us > 0)
        result->run_us = MIN(result->run_us, jobs_us - 1);
    if (timed_out && own_us > 0 && result->run_us >= own_us)
        g_strlcat(result->detail, ", set by its seller", sizeof result->detail);
}

static void take_report(void *owner) {
    struct run *run = owner;
    const struct run_report *report = &run->report;
    if (report->lacked_slot) {
        end_as(run, OUTCOME_STOPPED, "");
        return;
    }
    mark_time_limit(run);
    if (report->starved)
        run_context_note_starved(run->shared, &run->call->id);
    if (report->result.outcome == OUTCOME_STOPPED && !run->stopped) {
        /* The core did not ask for this stop, so the task must be offered again. */
        run->report.result.outcome = OUTCOME_SELLER_FAULT;
        text_assign(
            run->report.result.detail, REASON_SIZE,
            run->evicted
                ? "the runs together needed more memory than the seller has; --ram avoids this"
                : "its sandbox was closed");
    }
    run->shared->overlay_refused |= report->overlay_refused;
    if ((report->overlay_refused || report->task_unread) && !run->stopped) {
        start_over(run);
    } else if (report->task_unread) {
        end_as(run, OUTCOME_STOPPED, "");
    } else if (is_own(run) ||
               (run->report.result.outcome == OUTCOME_SELLER_FAULT && !run->stopped)) {
        end(run);
    } else {
        if (report->result.outcome != OUTCOME_EXITED)
            find_saved_streams(run);
        bool in_memory = !run->report.streams[0].in_file && !run->report.streams[1].in_file;
        if (!has_checkpoint_to_take(run))
            run->pending = checkpointer_take_pending(run->checkpointer, report);
        bool has_files = has_outputs_to_take(run) || has_checkpoint_to_take(run) || run->pending;
        run->gathering = true;
        perform(run, in_memory && !has_files && !is_emptied_at_once(run), gather, on_gathered);
    }
}

static void on_executed(void *owner, const struct run_report *report, int overlay) {
    struct run *run = owner;
    g_assert(run->phase == PHASE_EXECUTING);
    if (run->turn)
        worker_turn_note_executed(run->turn);
    run->report = *report;
    run->overlay = overlay;
    if (!report->overlay_refused)
        slot_leave_to_helper(&run->slot);
    allocation_return(&run->allocation, &run->shared->resources);
    memory_pool_leave(&run->shared->memory, &run->memory);
    if (!run->checkpointer) {
        take_report(run);
        return;
    }
    run->phase = PHASE_ON_A_THREAD;
    run->gathering = true;
    run->kept_checkpoint = checkpointer_kept(run->checkpointer);
    checkpointer_finish(run->checkpointer, take_report);
}

/* Executing. */

/* A worker may also end before its task has been sent, or after its answer. */
static void on_sandbox_ended(void *owner, const struct run_report *report, int overlay) {
    struct run *run = owner;
    run->sandbox = NULL;
    if (run->phase == PHASE_EXECUTING)
        on_executed(run, report, overlay);
}

static void on_answered(void *run, const struct run_report *report) {
    on_executed(run, report, -1);
}

static void on_usage(void *owner, uint64_t memory_bytes) {
    struct run *run = owner;
    struct run_context *shared = run->shared;
    if (run->turn)
        worker_turn_note_memory(run->turn, memory_bytes);
    if (run->memory.state == MEMORY_OUTSIDE)
        return;
    memory_pool_update(&shared->memory, &run->memory, memory_bytes);
    int64_t spare_bytes = memory_spare_on_machine();
    spare_bytes += (int64_t)worker_pool_limit_memory(
        shared->workers, spare_bytes < 0 ? 0 : memory_pool_unneeded_bytes(&shared->memory));
    for (struct memory_use *use; (use = memory_pool_evict(&shared->memory, spare_bytes));) {
        struct run *victim = use->owner;
        g_assert(victim->phase == PHASE_EXECUTING && victim->sandbox);
        victim->evicted = true;
        sandbox_stop_run(victim->sandbox, false);
    }
    launch_runs_that_fit(shared);
}

static void on_frozen(void *owner, int64_t run_us) {
    struct run *run = owner;
    if (run->checkpointer)
        checkpointer_on_frozen(run->checkpointer, run_us);
}

static void on_awaits_restart(void *run) {
    checkpointer_on_exit(((struct run *)run)->checkpointer);
}

static void on_out_of_time(void *run) {
    checkpointer_stop(((struct run *)run)->checkpointer);
}

static void on_checkpoint(void *owner, const struct result *checkpoint) {
    struct run *run = owner;
    run->events->checkpoint(run->owner, checkpoint);
}

static const struct sandbox_events sandbox_events = {
    on_usage, on_sandbox_ended, on_frozen, on_awaits_restart, on_out_of_time, on_answered};

static uint64_t input_disk_bytes(const struct run *run) {
    struct task_size inputs = task_files_size(run->files);
    return inputs.bytes + inputs.entries * ENTRY_DISK_BYTES;
}

static void complete_spec(struct run *run) {
    struct run_spec *spec = &run->spec;
    memcpy(spec->folder, run->folder.name, FOLDER_NAME_SIZE);
    spec->limits = resource_pool_limits(&run->shared->resources, run->disk_bytes, &run->terms);
    spec->grace_us = MIN(run->terms.grace_us, run->shared->resources.settings.grace_max_us);
    spec->stop_signal = run->terms.stop_signal;
    spec->has_checkpoints = !is_own(run) && run->task.checkpoints[0];
    spec->restart_code = task_files_recipe(run->files, NULL)->checkpoint_rules.exit_status;
    spec->restarts = spec->has_checkpoints && spec->restart_code != 0;
    spec->cpus = run->terms.resources.cpus;
    spec->is_worker = run->task.request && !run->shell;
    spec->descriptors[SPEC_CLIENT] = run->shell ? run->shell->client : 0;
    if (run->shell)
        spec->limits.time_us = 0;
    /* The owner's own work does not give way to the owner's other work. */
    spec->normal_priority = is_own(run) || run->shared->resources.settings.normal_priority;
    spec->may_starve = run_context_has_starved(run->shared, &run->call->id);
    spec->input_bytes = input_disk_bytes(run);
    spec->limits.disk_bytes += spec->input_bytes;
}

static bool start_command(struct run *run, GError **error) {
    struct run_context *shared = run->shared;
    worker_pool_free_gpus(shared->workers, run->terms.resources.gpus);
    run->allocation.view = (struct sandbox_view){.unconfined = !run->confined,
                                                 .buyer = run->call->buyer,
                                                 .image = run_trees_image(run->trees),
                                                 .software = run_trees_software(run->trees)};
    if (!allocation_take(&run->allocation, &shared->resources, &run->terms,
                         task_files_recipe(run->files, NULL)->shares, error))
        return false;
    /* `allow-network` is about other buyers' jobs, so it does not hold for a shell. */
    run->allocation.view.network |= run->shell && run->shell->network;
    complete_spec(run);
    run->spec.awaits_stop = run->spec.has_checkpoints;
    if (!slot_prepare(&run->slot, &run->spec, error))
        return false;
    g_autofree char *folder = folder_path(&run->folder, &shared->area, NULL);
    struct call call = *run->call;
    if (run->shell)
        call.terms = run->terms;
    g_auto(GStrv) environment = allocation_environment(&run->allocation, &call, &run->task, folder);
    run->sandbox = sandbox_pool_start_run(shared->sandboxes, &run->allocation.view, run->spec,
                                          run->shell ? run->shell->argv : run->task.argv,
                                          environment, &sandbox_events, run, error);
    if (!run->spec.has_overlay) /* If that is refused, it starts over and needs its slot still. */
        slot_leave_to_helper(&run->slot);
    if (run->sandbox && run->spec.has_checkpoints)
        run->checkpointer = checkpointer_new(&(struct checkpointed_run){
            shared, run->call, run->files, &run->folder, run->sandbox,
            run->spec.limits.output_bytes, run->kept_checkpoint, on_checkpoint, run});
    if (run->sandbox && run->turn)
        worker_turn_note_started(run->turn);
    return run->sandbox != NULL;
}

static bool execute(struct run *run, GError **error) {
    if (!is_warm(run) && !start_command(run, error))
        return false;
    if (run->spec.has_task_message)
        sandbox_give_task(run->sandbox, task_stdin_head(&run->input), run->input.rest,
                          input_disk_bytes(run));
    task_stdin_clear(&run->input);
    return true;
}

static void on_started_by_slurm(void *owner) {
    struct run *run = owner;
    run->events->started(run->owner);
}

/* A node may still cache what it saw of the folder, so that is never used again. */
static void on_executed_by_slurm(void *owner, const struct run_report *report) {
    struct run_report used = *report;
    used.clean = CLEAN_NONE;
    on_executed(owner, &used, -1);
}

static const struct slurm_run_events slurm_events = {on_started_by_slurm, on_executed_by_slurm};

/* An overlay cannot be handed from one machine to another, so a run that has one stays here. */
static bool is_for_slurm(const struct run *run) {
    return slurm_backend_is_enabled(run->shared->slurm) && !is_own(run) && !run->spec.has_overlay;
}

static void hand_to_slurm(struct run *run) {
    complete_spec(run);
    struct slurm_job_spec job_spec = {
        .call = *run->call,
        .run = run->number,
        .task = run->index,
        .spec = run->spec,
        .settings = run->shared->resources.settings,
        .image = run_trees_image(run->trees),
        .software = run_trees_software(run->trees),
        .required = task_files_recipe(run->files, NULL)->shares,
        .argv = run->task.argv,
        .env = run->task.env,
        .gathering = task_files_memo(run->files),
    };
    job_spec.settings.unconfined = !run->confined;
    job_spec.spec.normal_priority = true; /* Slurm has set these cores aside for it. */
    run->phase = PHASE_EXECUTING;
    run->in_slurm = slurm_backend_start(run->shared->slurm, &job_spec, &slurm_events, run);
}

/* Takes over the Slurm job that an earlier process left for this seat, if there is one. The keeper
 * need not be reachable. */
static bool adopt(struct run *run, const struct run_request *request) {
    struct run_context *shared = run->shared;
    struct slurm_job_spec job_spec;
    run->in_slurm = slurm_backend_adopt(shared->slurm, request, &job_spec, &slurm_events, run);
    if (!run->in_slurm)
        return false;
    run->phase = PHASE_EXECUTING;
    run->spec = job_spec.spec;
    memcpy(run->folder.name, job_spec.spec.folder, FOLDER_NAME_SIZE);
    run->files = task_files_recall(shared->files, request, job_spec.gathering);
    run_trees_hold_again(run->trees, job_spec.image, job_spec.software);
    slurm_job_spec_clear(&job_spec);
    return true;
}

static void launch(struct run *run) {
    g_assert(run->phase == PHASE_WAITING && !run->stopped);
    struct run_context *shared = run->shared;
    if (is_warm(run) && !run->sandbox) {
        start_over(run);
        return;
    }
    if (is_warm(run))
        memory_pool_update(&shared->memory, &run->memory, worker_turn_memory_bytes(run->turn));
    worker_pool_limit_memory(shared->workers, memory_pool_unneeded_bytes(&shared->memory));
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
    if (is_own(run) || memory_pool_enter(&run->shared->memory, &run->memory))
        launch(run);
    else
        run->events->awaits_memory(run->owner);
}

static void on_laid_out(void *owner) {
    struct run *run = owner;
    run->kept_checkpoint = task_files_release_checkpoint(run->files);
    if (!run->spec.has_task_message)
        task_stdin_clear(&run->input);
    bool is_blocked = run->error && is_warm(run); /* Perhaps by something that the worker made. */
    bool has_left_slurm = run->task.request && !run->turn && !is_own(run) && !is_for_slurm(run);
    if (run->stopped)
        end_as(run, OUTCOME_STOPPED, "");
    else if (is_blocked || has_left_slurm)
        start_over(run);
    else if (run->error)
        end_with_error(run, run->error);
    else if (!run->spec.has_task_message && is_for_slurm(run))
        hand_to_slurm(run);
    else
        launch_when_memory_allows(run);
}

/* Laying out. */

static bool link_input(void *owner, const char *path, int file, uint32_t mode,
                       struct timespec date) {
    struct run *run = owner;
    bool linked = run->may_link &&
                  folder_link_input(&run->folder, &run->shared->area, path, file, mode, date);
    run->spec.has_overlay |= linked;
    return linked;
}

static bool put_stdin(struct run *run, struct bytes head, int file, uint64_t size) {
    run->spec.has_stdin = true;
    return folder_put_stdin(&run->folder, &run->shared->area, head, file, size, run->confined,
                            &run->error);
}

static bool puts_task_stdin(const struct run *run) {
    return task_stdin_exists(&run->input) && !run->spec.has_task_message;
}

static bool put_task_stdin(struct run *run) {
    return !puts_task_stdin(run) ||
           put_stdin(run, task_stdin_head(&run->input), run->input.rest, run->input.rest_size);
}

static bool put_judged_result(struct run *run, int work) {
    const struct run_area *area = &run->shared->area;
    g_autofree char *path = folder_path(&run->folder, area, FOLDER_WORK "/" JUDGED_FOLDER);
    struct export_counts counts = {0};
    if (!export_task(run->shared->files, &run->call->buyer, run->judged, g_get_real_time(), work,
                     JUDGED_FOLDER, &counts, &run->error) ||
        !run_area_chown(area, path, &run->error))
        return false;
    CLOSING int out = folder_open(&run->folder, area, FOLDER_WORK "/" JUDGED_FOLDER "/stdout");
    return put_stdin(run, (struct bytes){0}, out, export_stream_size(run->judged, STREAM_OUT));
}

static bool needs_files(const struct run *run) {
    if (is_warm(run))
        return worker_turn_needs_files(run->turn);
    return task_files_size(run->files).entries > 0 || puts_task_stdin(run) || run->judged;
}

static void lay_out(void *owner) {
    struct run *run = owner;
    const struct run_area *area = &run->shared->area;
    if ((!run->folder.name[0] && !folder_make(&run->folder, area, &run->error)) ||
        !needs_files(run))
        return;
    CLOSING int work = folder_open(&run->folder, area, FOLDER_WORK);
    uid_t user = run->confined ? area->user : (uid_t)-1;
    CLOSING int top = run->terms.checkpoints ? folder_open(&run->folder, area, NULL) : -1;
    if (work < 0)
        errno_fail(&run->error, "cannot open a run's folder");
    else if (task_files_lay_out(run->files, work, user, user, &run->error) &&
             task_files_lay_out_streams(run->files, top, user, &run->error))
        (void)(run->judged ? put_judged_result(run, work) : put_task_stdin(run));
    if (run->turn)
        worker_turn_note_laid_out(run->turn);
}

/* Frees as much disk as the run may write. Its own inputs are in use, so they are not evicted.
 * Without --storage the limit says nothing of what the run needs, so at most half the disk is
 * freed. */
static void make_room_for_run(struct run *run) {
    run->disk_bytes = run_context_disk_bytes(run->shared);
    uint64_t limit =
        resource_pool_limits(&run->shared->resources, run->disk_bytes, &run->terms).disk_bytes;
    if (run->terms.resources.storage_bytes == 0)
        limit = MIN(limit, run->disk_bytes / 2);
    run_context_make_room(run->shared, limit + input_disk_bytes(run));
}

static void find_worker(struct run *run) {
    struct worker_parts parts = {&run->sandbox, &run->folder, &run->spec, &run->allocation,
                                 &run->trees};
    run->turn = worker_turn_begin(run->shared, run->call, run->index, run->files, parts,
                                  &sandbox_events, run);
}

static void prepare(struct run *run) {
    struct run_context *shared = run->shared;
    task_stdin_clear(&run->input);
    if (!run->judged && !task_stdin_open(&run->input, run->files, run->task.request, &run->error)) {
        end_with_error(run, run->error);
        return;
    }
    run->spec = (struct run_spec){0};
    run->spec.has_task_message =
        task_stdin_exists(&run->input) && !is_own(run) && !is_for_slurm(run) &&
        (run->task.request || run->input.rest_size <= SENT_STDIN_BYTES_MAX);
    if (run->task.request && run->spec.has_task_message)
        find_worker(run);
    if (!is_warm(run) || needs_files(run))
        make_room_for_run(run);
    /* A shell's client sends its descriptors only once, so it cannot try an overlay first. A
     * worker's folder has to be changed from outside, which an overlay does not allow. */
    run->may_link = run->confined && !run->shell && !run->turn && !shared->overlay_refused &&
                    !is_for_slurm(run);
    bool has_folder = is_warm(run) || folder_pool_take(shared->folders, &run->folder);
    perform(run, has_folder && !needs_files(run), lay_out, on_laid_out);
}

/* Fetching. */

static void add_shell_variables(struct task *task, const struct shell_request *shell) {
    enum { VARIABLE_BYTES_MAX = 100000 }; /* Linux takes no string of over 128 KiB. */
    g_autofree char *line = task_shell_line(task);
    if (strlen(line) <= VARIABLE_BYTES_MAX)
        task->env = g_environ_setenv(task->env, "SOUK_COMMAND", line, true);
    for (char **variable = shell->env; *variable; variable++) {
        g_auto(GStrv) parts = g_strsplit(*variable, "=", 2);
        if (parts[0] && parts[1])
            task->env = g_environ_setenv(task->env, parts[0], parts[1], false);
    }
}

static void on_trees_ready(void *owner, const GError *error) {
    struct run *run = owner;
    if (error || !run_trees_fill_command(run->trees, &run->task.argv, &run->error)) {
        end_with_error(run, error ? error : run->error);
        return;
    }
    if (run->shell)
        add_shell_variables(&run->task, run->shell);
    run->task.env = run_trees_extend_env(run->trees, task_files_recipe(run->files, NULL)->software,
                                         run->task.env);
    prepare(run);
}

static bool expand(struct run *run, GError **error) {
    uint32_t index;
    struct recipe recipe = *task_files_recipe(run->files, &index);
    if (run->judged) {
        run->terms.time_limit_us =
            MAX(task_files_terms(run->files).time_limit_us, VALIDATOR_TIME_US);
        recipe.universe = UNIVERSE_NATIVE;
        recipe.command = recipe.validator;
        recipe.worker = false;
    }
    struct task task;
    if (!recipe_expand(&recipe, index, &task, error))
        return false;
    resource_pool_limit_java(&run->shared->resources, &run->terms, &task);
    run->task = task;
    return true;
}

static bool find_tree(void *run, const struct id *tree) {
    return run_trees_hold_if_unpacked(((struct run *)run)->trees, tree);
}

static void hold_trees(struct run *run) {
    struct run_context *shared = run->shared;
    g_autoptr(GPtrArray) wanted = task_files_open_trees(run->files, &run->error);
    if (!wanted) {
        end_with_error(run, run->error);
        return;
    }
    uint64_t held_bytes = run_trees_want(run->trees, wanted);
    uint64_t disk_bytes = wanted->len > 0 ? run_context_disk_bytes(shared) : 0;
    /* The limit is what it would be if none of them were unpacked yet. */
    struct limits limits =
        resource_pool_limits(&shared->resources, disk_bytes + held_bytes, &(struct terms){0});
    if (run_trees_hold(run->trees, limits.disk_bytes))
        on_trees_ready(run, NULL);
    else
        run_context_make_room(shared, MIN(limits.disk_bytes, disk_bytes / 2));
}

static void on_fetching(void *owner, const struct transfer_report *report) {
    struct run *run = owner;
    if (run->events->awaits_files)
        run->events->awaits_files(run->owner, report);
}

static void on_fetched(void *owner, const GError *error) {
    struct run *run = owner;
    if (error)
        end_with_error(run, error);
    else if (task_files_recipe(run->files, NULL)->image && !run->confined)
        end_as(run, OUTCOME_NOT_FOUND, "--image needs a sandbox, and this seller has none");
    else if (*task_files_recipe(run->files, NULL)->software && !run->confined)
        end_as(run, OUTCOME_NOT_FOUND, "--software needs a sandbox, and this seller has none");
    else if (task_files_recipe(run->files, NULL)->worker && !run->terms.worker && !is_own(run))
        end_as(run, OUTCOME_BAD_INPUT, "the call does not say that the job has a worker");
    else if (!expand(run, &run->error))
        end_with_error(run, run->error);
    else
        hold_trees(run);
}

static struct run *run_new(struct run_context *shared, const struct run_request *request,
                           const struct run_events *events, void *owner) {
    struct run *run = g_new0(struct run, 1);
    run->shared = shared;
    run->events = events;
    run->owner = owner;
    run->call = call_ref(request->call);
    run->index = request->task;
    run->number = request->run;
    run->confined = !shared->resources.settings.unconfined;
    run->overlay = -1;
    slot_init(&run->slot);
    run->trees = run_trees_new(shared->trees, on_trees_ready, run);
    return run;
}

static void fetch(struct run *run, const struct run_request *request, enum task_purpose purpose) {
    run->files = task_files_fetch_for(run->shared->files, request, purpose, on_fetched, run);
    task_files_set_lender(run->files, link_input, run);
    task_files_set_tree_finder(run->files, find_tree, run);
    task_files_watch(run->files, on_fetching);
}

struct run *run_start(struct run_context *shared, const struct run_request *request,
                      const struct result *judged, const struct run_events *events, void *owner) {
    struct run *run = run_new(shared, request, events, owner);
    run->judged = judged;
    run->terms = judged ? (struct terms){0} : request->call->terms;
    if (judged || !adopt(run, request))
        fetch(run, request, judged ? FOR_VALIDATOR : FOR_SEAT);
    return run;
}

void run_follow(struct run *run, const struct run *leader) {
    slot_follow(&run->slot, &leader->slot);
}

struct run *run_start_shell(struct run_context *shared, const struct run_request *request,
                            const struct shell_request *shell, const struct run_events *events,
                            void *owner) {
    struct run *run = run_new(shared, request, events, owner);
    run->shell = shell;
    run->terms.resources = shell->resources;
    fetch(run, request, FOR_SHELL);
    return run;
}

const struct task *run_task(const struct run *run) {
    return &run->task;
}

GPtrArray *run_absent_inputs(const struct run *run) {
    GPtrArray *absent = g_ptr_array_new();
    CLOSING int work = folder_open(&run->folder, &run->shared->area, FOLDER_WORK);
    for (size_t i = 0; i < run->task.input_count; i++) {
        char *place = run->task.inputs[i].place;
        g_autoptr(GPtrArray) paths = declared_expand((char *[]){place, NULL}, work);
        if (!g_str_equal(place, ".") &&
            (paths->len == 0 || faccessat(work, paths->pdata[0], F_OK, AT_SYMLINK_NOFOLLOW) != 0))
            g_ptr_array_add(absent, place);
    }
    if (run->task.standard_input.source && !run->spec.has_stdin)
        g_ptr_array_add(absent, run->task.standard_input.source);
    return absent;
}

static void on_stopped_while_waiting(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    end_as(owner, OUTCOME_STOPPED, "");
}

static void stop_command(struct run *run, bool grace) {
    if (grace && run->checkpointer)
        checkpointer_stop(run->checkpointer);
    else if (run->turn)
        worker_turn_stop(run->turn, grace);
    else
        sandbox_stop_run(run->sandbox, grace);
}

void run_suspend(struct run *run, bool suspended) {
    if (run->phase != PHASE_EXECUTING || run->in_slurm || run->memory.suspended == suspended ||
        (suspended && run->stopped))
        return;
    run->memory.suspended = suspended;
    if (run->checkpointer)
        checkpointer_suspend(run->checkpointer, suspended);
    else
        (suspended ? sandbox_freeze : sandbox_thaw)(run->sandbox);
}

void run_stop(struct run *run, bool grace) {
    run->stopped = true;
    if (run->phase == PHASE_EXECUTING && run->in_slurm) {
        slurm_run_stop(run->in_slurm, grace ? run->spec.grace_us : 0);
    } else if (run->phase == PHASE_EXECUTING) {
        stop_command(run, grace);
        run_suspend(run, false);
    } else if (run->phase == PHASE_ON_A_THREAD && !run->gathering) {
        task_files_interrupt(run->files);
    } else if (run->phase == PHASE_WAITING) {
        memory_pool_leave(&run->shared->memory, &run->memory);
        g_clear_pointer(&run->trees, run_trees_free);
        g_clear_pointer(&run->files, task_files_free);
        run->phase = PHASE_ENDING;
        run->ending = evtimer_new(run->shared->base, on_stopped_while_waiting, run);
        event_active(run->ending, EV_TIMEOUT, 0);
    }
}

void run_release_checkpoint(struct run *run, bool taken) {
    checkpointer_release(run->checkpointer, taken);
}

ssize_t run_read_live(const struct run *run, enum stream stream, uint64_t offset, uint8_t *buffer,
                      size_t capacity) {
    if (run->phase != PHASE_EXECUTING)
        return -1;
    CLOSING int file = folder_open(&run->folder, &run->shared->area, FOLDER_STREAM(stream));
    return file < 0 ? 0 : disk_read(file, buffer, capacity, offset);
}
