#include "run/sandbox/helper/supervisor.h"

#include "run/sandbox/helper/command.h"
#include "run/sandbox/helper/freezer.h"
#include "run/sandbox/helper/meter.h"
#include "run/sandbox/helper/output.h"
#include "run/sandbox/helper/proc_usage.h"
#include "run/sandbox/helper/worker_channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    LIVE_AFTER_US = 100000, /* Nobody follows a shorter run, so its output stays in memory. */
    FREEZING_PAUSE_US = 1000,
    FREEZING_PAUSE_PARTS = 4,  /* The pause grows with the time that the freezing has taken. */
    FROZEN_PAUSE_US = 1000000, /* A process that only SIGSTOP holds may have woken itself. */
    STOP_WAIT_US = 3000000,
    /* A command that only ever asks to be restarted must not keep the machine busy. */
    QUICK_RESTARTS = 10,
    RESTART_PERIOD_US = 1000000,
    /* A worker without a task has no slot, so it may not keep a core. */
    IDLE_FREEZE_US = 250000,
};

/* The latest task order. Its request is sent from here, while other orders arrive. */
static struct task_message task_order;

struct supervisor {
    struct supervisor_context *context;
    struct run_spec spec;
    struct run_report *report;
    int folder, overlay;
    int order_file; /* That came with the first task order, or -1. */
    struct run_command command;
    bool confined, has_children;
    pid_t pid; /* The command's; 0 once it has ended. */
    struct output_pipe streams[RUN_STREAMS];
    struct meter meter;

    /* OUTCOME_STOPPED or OUTCOME_TIME_LIMIT once it is being stopped, whatever happens next. */
    enum outcome stop_outcome;
    int64_t kill_after_us; /* Of run time. */
    int64_t stop_after_us; /* Likewise, once it is out of time. */
    bool restart_ordered;
    int64_t restarts;
    struct freezer freezer;
    int64_t frozen_since_us; /* 0 unless it is frozen. */
    int64_t pass_due_us;
    uint32_t freeze_serial;
    bool freeze_answered;

    /* Of a worker. */
    struct worker_channel channel;
    int64_t answered_us; /* When it last answered; 0 if it has not yet. */
    clockid_t cpu_clock;
    bool vacated; /* It is frozen for lack of tasks. */
};

static void close_if_open(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

static int open_stdin(const struct supervisor *supervisor) {
    struct run_report *report = supervisor->report;
    if (supervisor->spec.has_task_message && !supervisor->spec.is_worker)
        return command_make_stdin(&task_order, supervisor->order_file, report);
    bool has_stdin = supervisor->spec.has_stdin && !supervisor->spec.is_worker;
    if (has_stdin && supervisor->confined)
        return confine_open_stdin(supervisor->context->namespaces, report);
    int file = open(has_stdin ? FOLDER_STDIN : "/dev/null", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        report_errno(report, "open standard input");
    return file;
}

static bool enter_work(struct supervisor *supervisor) {
    const struct supervisor_context *context = supervisor->context;
    struct run_report *report = supervisor->report;
    if (!supervisor->confined)
        return chdir(FOLDER_WORK) == 0 || report_errno(report, "enter the working folder");
    if (!confine_enter(context->namespaces, &supervisor->spec, context->late_mounts, report))
        return false;
    if (supervisor->spec.has_overlay)
        supervisor->overlay = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return true;
}

static void start_command(struct supervisor *supervisor) {
    supervisor->pid = command_start(&supervisor->command, supervisor->report);
    supervisor->has_children = supervisor->pid > 0;
}

static void open_channel(struct supervisor *supervisor) {
    struct worker_channel *channel = &supervisor->channel;
    if (!worker_channel_open(channel))
        report_errno(supervisor->report, "prepare the command");
    worker_channel_begin(channel, &task_order, supervisor->order_file, supervisor->report);
    supervisor->order_file = -1;
    supervisor->command.is_worker = true;
    supervisor->command.worker_descriptors[0] = channel->requests[0];
    supervisor->command.worker_descriptors[1] = channel->answers[1];
}

/* An order that comes first can only be one to stop, and is left unread. */
static void await_slot(const struct run_spec *spec, struct run_report *report) {
    struct pollfd watches[] = {{.fd = spec->descriptors[SPEC_SLOT_AWAITED], .events = POLLIN},
                               {.fd = STDIN_FILENO, .events = POLLIN}};
    if (watches[0].fd < 0)
        return;
    poll(watches, 2, (int)(spec->slot_wait_us / 1000));
    report->lacked_slot = watches[0].revents == 0;
    if (report->lacked_slot)
        report_fail(report, OUTCOME_STOPPED, "%s", "");
}

static void start(struct supervisor *supervisor) {
    struct supervisor_context *context = supervisor->context;
    const struct run_spec *spec = &supervisor->spec;
    struct run_report *report = supervisor->report;
    struct run_command *command = &supervisor->command;
    *command = (struct run_command){
        .descriptors = {open_stdin(supervisor)},
        .cgroup = spec->descriptors[SPEC_CGROUP],
        .limits = &spec->limits,
        .cores = &context->cores,
        .confined = supervisor->confined,
        .normal_priority = spec->normal_priority,
    };
    for (int i = 0; i < RUN_STREAMS; i++)
        command->descriptors[1 + i] = output_open(&supervisor->streams[i], supervisor->folder,
                                                  FOLDER_STREAM(i), &report->streams[i]);
    if (command->descriptors[1] < 0 || command->descriptors[2] < 0 ||
        (spec->has_checkpoints &&
         !(output_append(&supervisor->streams[0]) && output_append(&supervisor->streams[1]))) ||
        !command_read(command, spec, context->strings))
        report_errno(report, "prepare the command");
    int client = spec->descriptors[SPEC_CLIENT];
    if (client >= 0 && !command_attach(command, client))
        report_fail(report, OUTCOME_SELLER_FAULT, "the shell's client has gone");
    if (spec->is_worker)
        open_channel(supervisor);
    if (!report_failed(report) && enter_work(supervisor))
        await_slot(spec, report);
    cores_take(&context->cores, spec->cpus,
               supervisor->confined ? &context->namespaces->online : NULL);
    cores_place_helper(&context->cores, spec->descriptors[SPEC_SLOT_AWAITED] >= 0);
    meter_start(&supervisor->meter, spec, supervisor->confined, supervisor->folder, report);
    if (!report_failed(report))
        start_command(supervisor);
    if (spec->is_worker && supervisor->has_children)
        clock_getcpuclockid(supervisor->pid, &supervisor->cpu_clock);
}

static int64_t micros(struct timeval time) {
    return time.tv_sec * INT64_C(1000000) + time.tv_usec;
}

static int64_t run_time_us(const struct supervisor *supervisor) {
    int64_t until_us = supervisor->frozen_since_us ? supervisor->frozen_since_us : meter_now_us();
    return until_us - supervisor->meter.started_us;
}

/* Returns as wait4 does. */
static pid_t reap_one(struct supervisor *supervisor, int options) {
    struct result *result = &supervisor->report->result;
    int status;
    struct rusage usage;
    pid_t pid = wait4(-1, &status, options | __WALL, &usage);
    if (pid <= 0)
        return pid;
    if (WIFSTOPPED(status)) {
        if (supervisor->frozen_since_us == 0)
            freezer_release(pid);
        return pid;
    }
    result->cpu_us += micros(usage.ru_utime) + micros(usage.ru_stime);
    result->peak_memory_bytes = MAX(result->peak_memory_bytes, (uint64_t)usage.ru_maxrss * 1024);
    if (pid != supervisor->pid)
        return pid;
    supervisor->pid = 0;
    result->run_us = run_time_us(supervisor);
    supervisor->report->exited_with_zero = WIFEXITED(status) && WEXITSTATUS(status) == 0;
    supervisor->report->awaited_restart = supervisor->spec.restarts && WIFEXITED(status) &&
                                          WEXITSTATUS(status) == supervisor->spec.restart_code;
    if (!report_failed(supervisor->report)) {
        result->outcome = WIFEXITED(status) ? OUTCOME_EXITED : OUTCOME_SIGNALLED;
        result->code = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
    }
    return pid;
}

/* Returns whether any child is left. */
static bool reap_ended(struct supervisor *supervisor) {
    pid_t pid;
    while ((pid = reap_one(supervisor, WNOHANG)) > 0)
        continue;
    supervisor->has_children = pid == 0;
    return supervisor->has_children;
}

/* What a worker prints in the middle of its answer must not end up inside it. */
static bool is_held_back(const struct supervisor *supervisor, const struct output_pipe *stream) {
    const struct worker_channel *channel = &supervisor->channel;
    return stream == &supervisor->streams[0] && channel->has_head && channel->left_bytes > 0;
}

static bool pump(struct supervisor *supervisor, struct output_pipe *stream) {
    ssize_t size = output_pump(stream);
    if (size < 0)
        return report_errno(supervisor->report, "save the run's output");
    meter_count_output(&supervisor->meter, size);
    return size > 0;
}

static void drain(struct supervisor *supervisor) {
    for (int i = 0; i < RUN_STREAMS; i++) {
        struct output_pipe *stream = &supervisor->streams[i];
        while (!is_held_back(supervisor, stream) && pump(supervisor, stream))
            continue;
    }
}

static void notify(struct run_notice notice) {
    packet_send(STDIN_FILENO, &notice, sizeof notice, -1);
}

/* Freezing. */

static void freeze(struct supervisor *supervisor, uint32_t serial) {
    if (supervisor->frozen_since_us == 0)
        supervisor->frozen_since_us = meter_now_us();
    supervisor->freeze_serial = serial;
    supervisor->freeze_answered = false;
    supervisor->pass_due_us = 0;
}

/* Returns when to call again. */
static int64_t keep_frozen(struct supervisor *supervisor) {
    if (meter_now_us() < supervisor->pass_due_us)
        return supervisor->pass_due_us;
    bool frozen = freezer_freeze(&supervisor->freezer);
    if (frozen && !supervisor->freeze_answered && !supervisor->meter.idle) {
        drain(supervisor);
        notify((struct run_notice){.kind = NOTICE_FROZEN,
                                   .serial = supervisor->freeze_serial,
                                   .run_us = run_time_us(supervisor)});
    }
    supervisor->freeze_answered |= frozen;
    int64_t now_us = meter_now_us();
    int64_t pause_us =
        FREEZING_PAUSE_US + (now_us - supervisor->frozen_since_us) / FREEZING_PAUSE_PARTS;
    supervisor->pass_due_us = now_us + (frozen ? FROZEN_PAUSE_US : MIN(pause_us, FROZEN_PAUSE_US));
    return supervisor->pass_due_us;
}

static void thaw(struct supervisor *supervisor) {
    if (supervisor->frozen_since_us == 0)
        return;
    meter_skip(&supervisor->meter, meter_now_us() - supervisor->frozen_since_us);
    supervisor->frozen_since_us = 0;
    freezer_thaw(&supervisor->freezer);
}

/* Stopping and restarting. */

static bool is_stopping(const struct supervisor *supervisor) {
    return supervisor->meter.in_grace;
}

/* Every process gets the signal, since a shell would not pass it on. */
static void stop(struct supervisor *supervisor, int64_t grace_us) {
    const struct run_spec *spec = &supervisor->spec;
    if (grace_us == 0 || !is_stopping(supervisor))
        supervisor->kill_after_us = run_time_us(supervisor) + grace_us;
    if (is_stopping(supervisor))
        return;
    supervisor->meter.in_grace = true;
    supervisor->stop_outcome = supervisor->meter.out_of_time ? OUTCOME_TIME_LIMIT : OUTCOME_STOPPED;
    if (spec->is_worker)
        worker_channel_hang_up(&supervisor->channel);
    if (grace_us > 0)
        proc_signal_descendants(supervisor->confined,
                                spec->stop_signal ? spec->stop_signal : SIGTERM);
}

static void report_stop(struct supervisor *supervisor) {
    struct run_report *report = supervisor->report;
    report->ended_in_grace = !supervisor->has_children && !report_failed(report);
    report->result.run_us = run_time_us(supervisor);
    report->result.outcome = OUTCOME_EXITED;
    if (supervisor->stop_outcome == OUTCOME_TIME_LIMIT)
        report_fail(report, OUTCOME_TIME_LIMIT, "%g s",
                    (double)supervisor->spec.limits.time_us / 1e6);
    else
        report_fail(report, OUTCOME_STOPPED, "%s", "");
}

static void kill_processes(struct supervisor *supervisor) {
    while (reap_ended(supervisor)) {
        proc_signal_descendants(supervisor->confined, SIGKILL);
        reap_one(supervisor, 0);
    }
    if (!supervisor->meter.idle) /* The daemon may still be reading its last task's streams. */
        drain(supervisor);
}

/* Returns the run time at which to call again. */
static int64_t stop_for_time(struct supervisor *supervisor) {
    if (supervisor->stop_after_us == 0 && supervisor->spec.awaits_stop) {
        supervisor->stop_after_us = run_time_us(supervisor) + STOP_WAIT_US;
        notify((struct run_notice){.kind = NOTICE_OUT_OF_TIME});
    }
    if (run_time_us(supervisor) >= supervisor->stop_after_us)
        stop(supervisor, supervisor->spec.grace_us);
    return supervisor->stop_after_us;
}

static int64_t restart_after_us(const struct supervisor *supervisor) {
    return (supervisor->restarts - QUICK_RESTARTS) * RESTART_PERIOD_US;
}

static void restart(struct supervisor *supervisor) {
    supervisor->restarts++;
    supervisor->restart_ordered = supervisor->report->awaited_restart = false;
    lseek(supervisor->command.descriptors[STDIN_FILENO], 0, SEEK_SET);
    start_command(supervisor);
}

/* A worker's tasks. */

static void start_task(struct supervisor *supervisor, int request_file) {
    struct run_spec *spec = &supervisor->spec;
    if (is_stopping(supervisor)) {
        close_if_open(request_file);
        return;
    }
    if (supervisor->vacated) {
        cores_reclaim(&supervisor->context->cores);
        thaw(supervisor);
        supervisor->vacated = false;
    }
    spec->limits.disk_bytes += task_order.input_bytes - spec->input_bytes;
    spec->input_bytes = task_order.input_bytes;
    meter_start_task(&supervisor->meter);
    worker_channel_begin(&supervisor->channel, &task_order, request_file, supervisor->report);
}

static void report_answer(struct supervisor *supervisor) {
    struct run_report *report = supervisor->report;
    meter_check_answer(&supervisor->meter, supervisor->channel.status != 0);
    if (report_failed(report))
        return; /* The worker is ended, and its task fails with it. */
    struct result of_worker = report->result, of_task = of_worker;
    of_task.code = supervisor->channel.status;
    of_task.run_us = run_time_us(supervisor);
    meter_finish_task(&supervisor->meter, supervisor->cpu_clock, &of_task);
    report->result = of_task;
    report->worker_waits = true;
    packet_send(STDIN_FILENO, report, sizeof *report, -1);
    report->result = of_worker;
    report->worker_waits = false;
    for (int i = 0; i < RUN_STREAMS; i++)
        output_restart(&supervisor->streams[i]);
    supervisor->answered_us = meter_now_us();
}

/* Returns whether the answer is complete. An idle worker that writes is ended. */
static bool receive_answer(struct supervisor *supervisor) {
    struct output_pipe *out = &supervisor->streams[0];
    uint64_t size_before = out->size;
    enum answer_state state = worker_channel_receive(&supervisor->channel, out, supervisor->report);
    meter_count_output(&supervisor->meter, out->size - size_before);
    return state == ANSWER_COMPLETE && !report_failed(supervisor->report);
}

/* Returns when to call again. */
static int64_t freeze_if_idle(struct supervisor *supervisor) {
    if (!supervisor->meter.idle || supervisor->vacated || is_stopping(supervisor))
        return INT64_MAX;
    int64_t due_us = supervisor->answered_us + IDLE_FREEZE_US;
    if (meter_now_us() >= due_us) {
        supervisor->vacated = true;
        cores_vacate(&supervisor->context->cores);
        freeze(supervisor, supervisor->freeze_serial);
    }
    return due_us;
}

/* Once its processes are gone. It may have answered just before it ended. */
static void judge_ended_worker(struct supervisor *supervisor) {
    struct worker_channel *channel = &supervisor->channel;
    struct run_report *report = supervisor->report;
    report->task_unread = supervisor->meter.idle ||
                          (supervisor->answered_us != 0 && worker_channel_is_unread(channel));
    if (report->task_unread || report_failed(report))
        return;
    bool answered = false;
    while (!answered && !report_failed(report) && worker_channel_has_more(channel))
        answered = receive_answer(supervisor);
    if (answered) {
        report->result.outcome = OUTCOME_EXITED;
        report->result.code = channel->status;
    } else if (result_succeeded(&report->result)) {
        report_fail(report, OUTCOME_MISSING_OUTPUT, "the worker exited without a whole answer");
    }
}

/* Watching. */

static bool goes_on(const struct supervisor *supervisor) {
    if (report_failed(supervisor->report))
        return false;
    if (is_stopping(supervisor))
        return supervisor->has_children && run_time_us(supervisor) < supervisor->kill_after_us;
    return supervisor->pid > 0 || supervisor->report->awaited_restart;
}

static void obey(struct supervisor *supervisor) {
    struct run_order order = {.kind = ORDER_KILL};
    int request_file = -1;
    /* Only an idle worker is sent a task, and nothing of the last one is needed by then. */
    if (!supervisor->meter.idle)
        recv(STDIN_FILENO, &order, sizeof order, 0);
    else if (packet_receive(STDIN_FILENO, &task_order, sizeof task_order, &request_file) > 0)
        memcpy(&order, &task_order, sizeof order);
    if (order.kind == ORDER_TASK)
        start_task(supervisor, request_file);
    else if (order.kind == ORDER_FREEZE)
        freeze(supervisor, order.serial);
    else if (order.kind == ORDER_THAW && !supervisor->vacated)
        thaw(supervisor);
    else if (order.kind == ORDER_RESTART)
        supervisor->restart_ordered = supervisor->report->awaited_restart;
    else if (order.kind != ORDER_THAW)
        stop(supervisor, order.kind == ORDER_STOP ? supervisor->spec.grace_us : 0);
}

static void on_children_changed(struct supervisor *supervisor) {
    bool was_running = supervisor->pid > 0;
    bool others_left = reap_ended(supervisor);
    if (!was_running || supervisor->pid > 0 || is_stopping(supervisor))
        return;
    if (supervisor->report->awaited_restart) {
        kill_processes(supervisor);
        notify((struct run_notice){.kind = NOTICE_EXITED});
    } else if (others_left && !result_succeeded(&supervisor->report->result)) {
        meter_check_processes(&supervisor->meter);
    }
}

static void wait_for_event(struct supervisor *supervisor, int64_t until_us) {
    /* The kernel looks at the answer first, so it also finds whatever was printed before that. */
    enum { ANSWER, STREAMS, REQUEST = STREAMS + RUN_STREAMS, ORDERS, CHILDREN, WATCH_COUNT };
    struct worker_channel *channel = &supervisor->channel;
    bool idle = supervisor->meter.idle, held = is_held_back(supervisor, &supervisor->streams[0]);
    struct pollfd watches[WATCH_COUNT] = {
        [ANSWER] = {.fd = supervisor->spec.is_worker ? channel->answers[0] : -1, .events = POLLIN},
        [STREAMS] = {.fd = idle || held ? -1 : supervisor->streams[0].read_end, .events = POLLIN},
        {.fd = idle ? -1 : supervisor->streams[1].read_end, .events = POLLIN},
        [REQUEST] = {.fd = channel->unsent.size > 0 ? channel->requests[1] : -1, .events = POLLOUT},
        [ORDERS] = {.fd = STDIN_FILENO, .events = POLLIN},
        [CHILDREN] = {.fd = supervisor->context->child_signals, .events = POLLIN},
    };
    int64_t wait_us = MAX(0, until_us - meter_now_us());
    poll(watches, WATCH_COUNT, (int)((wait_us + 999) / 1000));
    for (int i = 0; i < RUN_STREAMS; i++) {
        if (watches[STREAMS + i].revents)
            pump(supervisor, &supervisor->streams[i]);
    }
    if (watches[REQUEST].revents)
        worker_channel_send(channel, supervisor->report);
    if (watches[ANSWER].revents && receive_answer(supervisor) && !is_stopping(supervisor))
        report_answer(supervisor);
    struct signalfd_siginfo signal;
    if (watches[CHILDREN].revents && read(watches[CHILDREN].fd, &signal, sizeof signal) > 0)
        on_children_changed(supervisor);
    if (watches[ORDERS].revents && goes_on(supervisor))
        obey(supervisor);
}

static void move_output_to_files(struct supervisor *supervisor) {
    for (int i = 0; i < RUN_STREAMS; i++) {
        if (!output_move_to_file(&supervisor->streams[i]))
            report_errno(supervisor->report, "save the run's output");
    }
}

/* Returns when to call again. */
static int64_t check(struct supervisor *supervisor) {
    if (supervisor->frozen_since_us != 0)
        return keep_frozen(supervisor);
    struct meter *meter = &supervisor->meter;
    bool may_restart =
        supervisor->restart_ordered && !is_stopping(supervisor) && !meter->out_of_time;
    if (may_restart && run_time_us(supervisor) >= restart_after_us(supervisor))
        restart(supervisor);
    cores_balance(&supervisor->context->cores);
    int64_t due_us = meter_check(meter), freeze_us = freeze_if_idle(supervisor);
    due_us = MIN(due_us, freeze_us);
    if (may_restart && supervisor->restart_ordered)
        due_us = MIN(due_us, meter->started_us + restart_after_us(supervisor));
    if (meter->out_of_time && !is_stopping(supervisor) && !report_failed(supervisor->report)) {
        int64_t stop_us = meter->started_us + stop_for_time(supervisor);
        due_us = is_stopping(supervisor) ? due_us : MIN(due_us, stop_us);
    }
    return is_stopping(supervisor) ? MIN(due_us, meter->started_us + supervisor->kill_after_us)
                                   : due_us;
}

static void watch(struct supervisor *supervisor) {
    while (goes_on(supervisor)) {
        if (meter_now_us() - supervisor->meter.started_us > LIVE_AFTER_US)
            move_output_to_files(supervisor);
        int64_t due_us = check(supervisor);
        if (goes_on(supervisor))
            wait_for_event(supervisor, due_us);
    }
    if (is_stopping(supervisor))
        report_stop(supervisor);
}

static void clean_up(struct supervisor *supervisor) {
    thaw(supervisor); /* Or a process that it holds would be reaped, and counted, twice. */
    kill_processes(supervisor);
    if (supervisor->spec.is_worker) {
        judge_ended_worker(supervisor);
        worker_channel_close(&supervisor->channel);
    }
    cores_release(&supervisor->context->cores);
    close_if_open(supervisor->spec.descriptors[SPEC_SLOT_HELD]);
    supervisor->spec.descriptors[SPEC_SLOT_HELD] = -1;
    for (int i = 0; i < RUN_STREAMS; i++)
        output_close(&supervisor->streams[i]);
    close_if_open(supervisor->command.descriptors[STDIN_FILENO]);
    command_clear(&supervisor->command);
}

static void run_in_folder(struct supervisor *supervisor) {
    struct run_report *report = supervisor->report;
    start(supervisor);
    watch(supervisor);
    clean_up(supervisor);
    report->network_used =
        supervisor->spec.has_own_network && network_state_changed(&supervisor->context->network);
    report->clean = open_folder_check(&supervisor->context->folder);
    if (!supervisor->confined) /* It may have put another folder in its own one's place. */
        report->clean &= ~CLEAN_WORK_ITSELF;
    meter_finish(&supervisor->meter, report->clean == (CLEAN_WORK | CLEAN_TMP));
    if (supervisor->spec.has_overlay)
        report->clean &= CLEAN_TMP; /* An overlay's upper folder is never used twice. */
    else if (!supervisor->spec.has_stdin && !supervisor->spec.is_worker &&
             !report->streams[0].in_file && !report->streams[1].in_file)
        report->clean |= CLEAN_REST;
}

static bool receive_spec(struct supervisor *supervisor) {
    struct run_spec *spec = &supervisor->spec;
    return spec_receive(STDIN_FILENO, spec) &&
           (!spec->has_task_message || packet_receive(STDIN_FILENO, &task_order, sizeof task_order,
                                                      &supervisor->order_file) > 0);
}

bool supervise_peek(struct run_spec *spec) {
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(recv(STDIN_FILENO, spec, sizeof *spec, MSG_PEEK))) > 0 &&
           spec->kind != ORDER_RUN)
        recv(STDIN_FILENO, spec, sizeof *spec, 0);
    return size == sizeof *spec;
}

bool supervise_next(struct supervisor_context *context, struct run_report *report) {
    struct supervisor supervisor = {.context = context,
                                    .report = report,
                                    .folder = context->folder.top,
                                    .overlay = -1,
                                    .order_file = -1,
                                    .confined = context->namespaces != NULL,
                                    .freezer.confined = context->namespaces != NULL};
    if (!receive_spec(&supervisor))
        return false;
    if (fchdir(supervisor.folder) < 0)
        report_errno(report, "open the run's folder");
    if (!report_failed(report))
        run_in_folder(&supervisor);
    bool sent = packet_send(STDIN_FILENO, report, sizeof *report, supervisor.overlay);
    close_if_open(supervisor.overlay);
    for (int i = 0; i < SPEC_DESCRIPTORS; i++)
        close_if_open(supervisor.spec.descriptors[i]);
    close_if_open(supervisor.order_file);
    return sent;
}
