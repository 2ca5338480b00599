#include "run/runner/checkpointer.h"

#include "files/package/checkpoint_scan.h"
#include "files/store/disk.h"
#include "util/alarm.h"
#include "util/log.h"

#include <fcntl.h>

/* How long a pause between writes is looked for. */
#define SEARCH_MAX_US MINUTE_US
#define STOP_SEARCH_US SECOND_US
#define SUSPEND_SEARCH_US (200 * MILLISECOND_US)
/* After that, how long a suspension waits for the files to be closed. A stop waits for a burst. */
#define OVERTIME_US (200 * MILLISECOND_US)
#define BURST_US SECOND_US
#define BUSY_US (50 * MILLISECOND_US) /* A file that has changed within this is being written. */
#define QUICK_RETRY_US (MILLISECOND_US / 2)
#define RETRY_MIN_US (5 * MILLISECOND_US)
#define FREEZING_MAX_US (5 * SECOND_US)
#define EVERY_MIN_US (100 * MILLISECOND_US)
/* Files are dated by a clock that is up to this far behind. */
#define CLOCK_TICK_US (20 * MILLISECOND_US)

enum { RETRY_PAUSE_PARTS = 8, TRIES_BEFORE_TELLING = 20 };

enum checkpointer_phase {
    WAITING, /* For `next_look`, or for nothing. */
    LOOKING, /* At the files of the running task. */
    FREEZING,
    COPYING,
    PUBLISHING, /* The task has gone on. */
};

struct checkpointer {
    struct checkpointed_run run;
    struct checkpoint_rules rules;
    enum checkpointer_phase phase;
    struct alarm next_look, overtime, freezing, release;
    int64_t deadline_us; /* From when on any moment will do at which the files are closed. */
    int64_t burst_end_us;
    unsigned tries; /* Since the last checkpoint, that met an obstacle. */
    bool has_told;

    bool awaits_restart, wants_stop, wants_suspension;
    bool is_stopped, is_suspended;
    bool was_stopped_whole;
    void (*finished)(void *owner); /* Not NULL once the run has ended. */

    /* Of the work on a thread. */
    struct checkpoint_scan scan;
    int64_t run_us, search_end_us; /* The second is 0 if no pause is needed. */
    bool is_whole;
    struct snapshot *taking;

    /* The last copy. */
    uint64_t copied_entries;
    int64_t copied_wall_us;
    struct id digest; /* 0 if the keeper passed it over. */
    struct snapshot *sent, *unsent;
};

/* Choosing the moment. */

/* Files that belong together are written one soon after another. So the pause that is asked for
 * starts long and shrinks to nothing at the deadline, and the task's longest is the first to do.
 * It is half the time that is left. Returns how long it will be until the present pause does. */
static int64_t time_to_pause_us(const struct checkpoint_scan *scan, int64_t deadline_us) {
    int64_t left_us = deadline_us - g_get_monotonic_time();
    int64_t paused_us = CLAMP(g_get_real_time() - scan->changed_wall_us, 0, SEARCH_MAX_US);
    return MAX((left_us - 2 * paused_us) / 3, 0);
}

static bool has_changed(const struct checkpointer *checkpointer) {
    const struct checkpoint_scan *scan = &checkpointer->scan;
    return scan->entries > 0 &&
           (scan->entries != checkpointer->copied_entries ||
            scan->changed_wall_us > checkpointer->copied_wall_us - CLOCK_TICK_US);
}

static bool is_hurried(const struct checkpointer *checkpointer) {
    return checkpointer->wants_stop || checkpointer->wants_suspension;
}

static void look_in(struct checkpointer *checkpointer, int64_t delay_us) {
    checkpointer->phase = WAITING;
    alarm_set(&checkpointer->next_look, delay_us);
}

static void begin_interval(struct checkpointer *checkpointer, int64_t interval_us) {
    checkpointer->phase = WAITING;
    if (is_hurried(checkpointer) || checkpointer->awaits_restart) {
        look_in(checkpointer, 0);
    } else if (interval_us > 0 && !checkpointer->is_suspended) {
        checkpointer->deadline_us = g_get_monotonic_time() + interval_us;
        look_in(checkpointer, interval_us - MIN(interval_us / 2, SEARCH_MAX_US));
    }
}

/* Stopping and suspending. */

static void suspend(struct checkpointer *checkpointer) {
    checkpointer->wants_suspension = false;
    checkpointer->is_suspended = true;
    sandbox_freeze(checkpointer->run.sandbox);
}

static void obey(struct checkpointer *checkpointer, bool is_whole) {
    alarm_stop(&checkpointer->overtime);
    if (checkpointer->wants_suspension)
        suspend(checkpointer);
    if (!checkpointer->wants_stop)
        return;
    checkpointer->wants_stop = false;
    checkpointer->is_stopped = true;
    checkpointer->was_stopped_whole = is_whole;
    sandbox_stop_run(checkpointer->run.sandbox, true);
}

/* While it is being copied, the run is frozen anyway. */
static void on_overtime(void *owner) {
    struct checkpointer *checkpointer = owner;
    if (checkpointer->phase == COPYING)
        alarm_set(&checkpointer->overtime, OVERTIME_US);
    else
        obey(checkpointer, false);
}

static void hurry(struct checkpointer *checkpointer, int64_t search_us) {
    checkpointer->deadline_us = g_get_monotonic_time() + search_us;
    alarm_set(&checkpointer->overtime,
              search_us + (checkpointer->wants_stop ? BURST_US : OVERTIME_US));
    if (checkpointer->phase == WAITING)
        look_in(checkpointer, 0);
}

/* Work on a thread. */

static int open_part(const struct checkpointer *checkpointer, const char *part) {
    return folder_open(checkpointer->run.folder, &checkpointer->run.shared->area, part);
}

static void scan_files(void *owner) {
    struct checkpointer *checkpointer = owner;
    struct gathered_task task = task_files_gathered(checkpointer->run.files);
    CLOSING int work = open_part(checkpointer, FOLDER_WORK);
    checkpointer->scan = checkpoint_scan(&task, work, false);
}

static void copy_files(void *owner) {
    struct checkpointer *checkpointer = owner;
    struct checkpoint_scan *scan = &checkpointer->scan;
    struct gathered_task task = task_files_gathered(checkpointer->run.files);
    CLOSING int work = open_part(checkpointer, FOLDER_WORK);
    bool has_processes = checkpointer->search_end_us != 0;
    *scan = checkpoint_scan(&task, work, has_processes);
    checkpointer->is_whole =
        !*scan->obstacle && time_to_pause_us(scan, checkpointer->search_end_us) == 0;
    if (!checkpointer->taking || !checkpointer->is_whole || !has_changed(checkpointer))
        return;
    CLOSING int out = open_part(checkpointer, FOLDER_STREAM(0));
    CLOSING int err = open_part(checkpointer, FOLDER_STREAM(1));
    struct gather_request request = {.out.descriptor = out,
                                     .err.descriptor = err,
                                     .folder = work,
                                     .bytes_max = checkpointer->run.bytes_max};
    snapshot_copy(checkpointer->taking, &task, &request, checkpointer->run_us);
}

static void publish(void *owner) {
    snapshot_publish(((struct checkpointer *)owner)->taking);
}

static void start_work(struct checkpointer *checkpointer, enum checkpointer_phase phase,
                       void (*work)(void *), void (*done)(void *)) {
    checkpointer->phase = phase;
    files_work(checkpointer->run.shared->files, work, done, checkpointer);
}

/* Each piece of work ends with this. If it returns true, the checkpointer may be gone. */
static bool finish_if_ended(struct checkpointer *checkpointer) {
    if (!checkpointer->finished)
        return false;
    checkpointer->phase = WAITING;
    checkpointer->finished(checkpointer->run.owner);
    return true;
}

/* The steps of one checkpoint. */

/* Its standard error is where the task's user looks. */
static void tell_user(struct checkpointer *checkpointer, const char *why) {
    if (checkpointer->has_told)
        return;
    checkpointer->has_told = true;
    g_autofree char *line = g_strdup_printf("souk: no checkpoint can be saved: %s\n", why);
    g_autofree char *path =
        folder_path(checkpointer->run.folder, &checkpointer->run.shared->area, FOLDER_STREAM(1));
    CLOSING int file = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || !disk_write(file, (struct bytes){(const uint8_t *)line, strlen(line)}))
        log_fault("a run's checkpoint cannot be saved: %s", why);
}

static void send_next(void *owner) {
    struct checkpointer *checkpointer = owner;
    if (checkpointer->sent || !checkpointer->unsent || checkpointer->finished)
        return;
    checkpointer->sent = g_steal_pointer(&checkpointer->unsent);
    checkpointer->run.on_checkpoint(checkpointer->run.owner, snapshot_result(checkpointer->sent));
}

static void on_published(void *owner) {
    struct checkpointer *checkpointer = owner;
    struct snapshot *taken = g_steal_pointer(&checkpointer->taking);
    const struct result *result = snapshot_result(taken);
    if (result->has_checkpoint) {
        checkpointer->digest = snapshot_digest(taken);
        snapshot_free(checkpointer->unsent);
        checkpointer->unsent = taken;
    } else {
        checkpointer->copied_entries = 0;
        tell_user(checkpointer, result->detail);
        snapshot_free(taken);
    }
    if (finish_if_ended(checkpointer))
        return;
    begin_interval(checkpointer, checkpointer->rules.every_us);
    send_next(checkpointer);
}

/* A task that rewrites a file all the time has it closed only for instants, so it gets bursts of
 * quick tries. Chance keeps the tries from falling into step with it. */
static int64_t retry_pause_us(struct checkpointer *checkpointer, int64_t idle_us) {
    int64_t now_us = g_get_monotonic_time(), late_us = now_us - checkpointer->deadline_us;
    bool in_burst = late_us < BURST_US || now_us < checkpointer->burst_end_us;
    int64_t pause_us = QUICK_RETRY_US;
    if (!in_burst || idle_us > BUSY_US) {
        pause_us = CLAMP(late_us / RETRY_PAUSE_PARTS, RETRY_MIN_US,
                         MAX(checkpointer->rules.every_us, EVERY_MIN_US));
        checkpointer->burst_end_us =
            now_us + pause_us + MIN(pause_us / RETRY_PAUSE_PARTS, BURST_US);
    }
    return (int64_t)((double)pause_us * g_random_double_range(1, 1.1));
}

static void try_again(struct checkpointer *checkpointer) {
    const struct checkpoint_scan *scan = &checkpointer->scan;
    int64_t late_us = g_get_monotonic_time() - checkpointer->deadline_us;
    int64_t idle_us = g_get_real_time() - scan->changed_wall_us;
    if (!*scan->obstacle) {
        look_in(checkpointer, 0);
        return;
    }
    if (++checkpointer->tries >= TRIES_BEFORE_TELLING &&
        late_us >= MAX(checkpointer->rules.every_us, BURST_US))
        tell_user(checkpointer, scan->obstacle);
    /* A file that is open and not being written will hardly be closed soon. */
    if (late_us >= 0 && idle_us > OVERTIME_US)
        obey(checkpointer, false);
    look_in(checkpointer, retry_pause_us(checkpointer, idle_us));
}

/* Whether the copy, if one was made, has anything to send or to tell. */
static bool is_news(struct checkpointer *checkpointer) {
    const struct result *result =
        checkpointer->taking ? snapshot_result(checkpointer->taking) : NULL;
    if (!result || !result->has_checkpoint)
        return result && *result->detail;
    struct id digest = snapshot_digest(checkpointer->taking);
    checkpointer->copied_entries = checkpointer->scan.entries;
    checkpointer->copied_wall_us = g_get_real_time();
    return !id_equal(&digest, &checkpointer->digest);
}

static void on_copied(void *owner) {
    struct checkpointer *checkpointer = owner;
    if (finish_if_ended(checkpointer))
        return;
    bool has_news = is_news(checkpointer);
    if (checkpointer->is_whole) {
        checkpointer->tries = 0;
        obey(checkpointer, true);
    }
    if (checkpointer->awaits_restart && checkpointer->search_end_us == 0) {
        checkpointer->awaits_restart = false;
        sandbox_restart(checkpointer->run.sandbox);
    }
    sandbox_thaw(checkpointer->run.sandbox);
    if (has_news) {
        start_work(checkpointer, PUBLISHING, publish, on_published);
        return;
    }
    g_clear_pointer(&checkpointer->taking, snapshot_free);
    if (checkpointer->is_whole)
        begin_interval(checkpointer, checkpointer->rules.every_us);
    else
        try_again(checkpointer);
}

void checkpointer_on_frozen(struct checkpointer *checkpointer, int64_t run_us) {
    if (checkpointer->phase != FREEZING)
        return;
    alarm_stop(&checkpointer->freezing);
    checkpointer->run_us = run_us;
    checkpointer->search_end_us = checkpointer->awaits_restart ? 0 : checkpointer->deadline_us;
    /* A run that is being stopped sends its files with its result. */
    if (!checkpointer->wants_stop && !checkpointer->is_stopped &&
        (checkpointer->awaits_restart || checkpointer->rules.every_us > 0))
        checkpointer->taking =
            snapshot_new(checkpointer->run.shared->files, checkpointer->run.call);
    start_work(checkpointer, COPYING, copy_files, on_copied);
}

static void freeze(struct checkpointer *checkpointer) {
    checkpointer->phase = FREEZING;
    alarm_set(&checkpointer->freezing, FREEZING_MAX_US);
    sandbox_freeze(checkpointer->run.sandbox);
}

/* A process may be unable to stop until another, which has stopped, goes on. */
static void on_freezing_too_long(void *owner) {
    struct checkpointer *checkpointer = owner;
    int64_t pause_us = MAX(checkpointer->rules.every_us / RETRY_PAUSE_PARTS, FREEZING_MAX_US);
    sandbox_thaw(checkpointer->run.sandbox);
    look_in(checkpointer, checkpointer->awaits_restart ? 0 : pause_us);
}

static void on_scanned(void *owner) {
    struct checkpointer *checkpointer = owner;
    if (finish_if_ended(checkpointer))
        return;
    int64_t wait_us = time_to_pause_us(&checkpointer->scan, checkpointer->deadline_us);
    if (checkpointer->is_stopped)
        checkpointer->phase = WAITING;
    else if (!is_hurried(checkpointer) && !has_changed(checkpointer))
        begin_interval(checkpointer, MIN(checkpointer->rules.every_us, SEARCH_MAX_US));
    else if (wait_us > 0 && !checkpointer->awaits_restart)
        look_in(checkpointer, wait_us);
    else
        freeze(checkpointer);
}

/* Nothing is taken in the grace, nor from a run that was suspended in the middle of a write. */
static void on_next_look(void *owner) {
    struct checkpointer *checkpointer = owner;
    if (checkpointer->is_stopped)
        return;
    if (id_equal(&checkpointer->digest, &(struct id){0}))
        checkpointer->copied_entries = 0;
    if (checkpointer->awaits_restart)
        freeze(checkpointer);
    else if (is_hurried(checkpointer) ||
             (checkpointer->rules.every_us > 0 && !checkpointer->is_suspended))
        start_work(checkpointer, LOOKING, scan_files, on_scanned);
}

/* What the run asks for. */

struct checkpointer *checkpointer_new(const struct checkpointed_run *run) {
    struct checkpointer *checkpointer = g_new(struct checkpointer, 1);
    *checkpointer = (struct checkpointer){
        .run = *run,
        .rules = task_files_recipe(run->files, NULL)->checkpoint_rules,
        .digest = run->resumed,
    };
    if (checkpointer->rules.every_us > 0)
        checkpointer->rules.every_us = MAX(checkpointer->rules.every_us, EVERY_MIN_US);
    alarm_init(&checkpointer->next_look, run->shared->base, on_next_look, checkpointer);
    alarm_init(&checkpointer->overtime, run->shared->base, on_overtime, checkpointer);
    alarm_init(&checkpointer->freezing, run->shared->base, on_freezing_too_long, checkpointer);
    alarm_init(&checkpointer->release, run->shared->base, send_next, checkpointer);
    begin_interval(checkpointer, checkpointer->rules.every_us);
    return checkpointer;
}

void checkpointer_free(struct checkpointer *checkpointer) {
    if (!checkpointer)
        return;
    alarm_clear(&checkpointer->next_look);
    alarm_clear(&checkpointer->overtime);
    alarm_clear(&checkpointer->freezing);
    alarm_clear(&checkpointer->release);
    snapshot_free(checkpointer->taking);
    snapshot_free(checkpointer->sent);
    snapshot_free(checkpointer->unsent);
    g_free(checkpointer);
}

void checkpointer_on_exit(struct checkpointer *checkpointer) {
    checkpointer->awaits_restart = true;
    if (checkpointer->phase == WAITING)
        look_in(checkpointer, 0);
}

void checkpointer_stop(struct checkpointer *checkpointer) {
    if (checkpointer->wants_stop || checkpointer->is_stopped)
        return;
    checkpointer->wants_stop = true;
    if (checkpointer->rules.exit_status != 0 && checkpointer->rules.every_us == 0)
        obey(checkpointer, false); /* Only its exit status will count. */
    else
        hurry(checkpointer, STOP_SEARCH_US);
}

void checkpointer_suspend(struct checkpointer *checkpointer, bool suspended) {
    checkpointer->wants_suspension = suspended;
    if (suspended && (checkpointer->rules.every_us == 0 || checkpointer->is_stopped)) {
        suspend(checkpointer);
    } else if (suspended) {
        hurry(checkpointer, SUSPEND_SEARCH_US);
    } else if (checkpointer->is_suspended) {
        checkpointer->is_suspended = false;
        sandbox_thaw(checkpointer->run.sandbox);
        if (checkpointer->phase == WAITING)
            begin_interval(checkpointer, checkpointer->rules.every_us);
    }
}

void checkpointer_release(struct checkpointer *checkpointer, bool taken) {
    if (!taken && !checkpointer->unsent)
        checkpointer->digest = (struct id){0};
    g_clear_pointer(&checkpointer->sent, snapshot_free);
    alarm_set(&checkpointer->release, 0);
}

void checkpointer_finish(struct checkpointer *checkpointer, void (*done)(void *owner)) {
    alarm_stop(&checkpointer->next_look);
    alarm_stop(&checkpointer->overtime);
    alarm_stop(&checkpointer->freezing);
    checkpointer->finished = done;
    if (checkpointer->phase == WAITING || checkpointer->phase == FREEZING)
        finish_if_ended(checkpointer);
}

struct id checkpointer_kept(const struct checkpointer *checkpointer) {
    return checkpointer->sent || checkpointer->unsent ? (struct id){0} : checkpointer->digest;
}

static bool was_interrupted(const struct run_report *report) {
    return report->result.outcome == OUTCOME_STOPPED ||
           report->result.outcome == OUTCOME_TIME_LIMIT;
}

struct snapshot *checkpointer_take_pending(struct checkpointer *checkpointer,
                                           const struct run_report *report) {
    if (!checkpointer || !was_interrupted(report))
        return NULL;
    return checkpointer->unsent ? g_steal_pointer(&checkpointer->unsent)
                                : g_steal_pointer(&checkpointer->sent);
}

/* A signal that met an open file may have killed its writer, whatever became of the command. */
bool checkpointer_trusts_files(const struct checkpointer *checkpointer, const struct run_spec *spec,
                               const struct run_report *report) {
    if (!spec->has_checkpoints || !was_interrupted(report))
        return false;
    if (report->awaited_restart ||
        (spec->restarts && (!checkpointer || checkpointer->rules.every_us == 0)))
        return report->awaited_restart;
    return report->ended_in_grace &&
           (report->exited_with_zero || (checkpointer && checkpointer->was_stopped_whole));
}
