#include "run/sandbox/helper/supervisor.h"

#include "run/sandbox/helper/command.h"
#include "run/sandbox/helper/confine.h"
#include "run/sandbox/helper/folder_state.h"
#include "run/sandbox/helper/meter.h"
#include "run/sandbox/helper/output.h"
#include "run/sandbox/helper/proc_usage.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIVE_AFTER_US = 100000 }; /* Nobody follows a shorter run, so its output stays in memory. */

struct supervisor {
    const struct supervisor_context *context;
    struct run_spec spec;
    struct run_report *report;
    int folder, overlay;
    pid_t pid; /* The command's; 0 once it has ended. */
    struct output_pipe streams[RUN_STREAMS];
    struct meter meter;
};

static void close_if_open(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

static int open_stdin(const struct supervisor *supervisor) {
    struct run_report *report = supervisor->report;
    if (supervisor->spec.has_stdin && supervisor->context->confined)
        return confine_open_stdin(report);
    int file = open(supervisor->spec.has_stdin ? FOLDER_STDIN : "/dev/null", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        report_errno(report, "open standard input");
    return file;
}

static bool enter_work(struct supervisor *supervisor) {
    const struct supervisor_context *context = supervisor->context;
    struct run_report *report = supervisor->report;
    if (!context->confined)
        return chdir(FOLDER_WORK) == 0 || report_errno(report, "enter the working folder");
    if (!confine_enter(&supervisor->spec, context->late_mounts, report))
        return false;
    if (supervisor->spec.has_overlay)
        supervisor->overlay = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return true;
}

static void start(struct supervisor *supervisor) {
    const struct supervisor_context *context = supervisor->context;
    const struct run_spec *spec = &supervisor->spec;
    struct run_report *report = supervisor->report;
    struct run_command command = {
        .descriptors = {open_stdin(supervisor)},
        .limits = &spec->limits,
        .confined = context->confined,
        .normal_priority = spec->normal_priority,
    };
    for (int i = 0; i < RUN_STREAMS; i++)
        command.descriptors[1 + i] = output_open(&supervisor->streams[i], supervisor->folder,
                                                 FOLDER_STREAM(i), &report->streams[i]);
    if (command.descriptors[1] < 0 || command.descriptors[2] < 0 ||
        !command_read(&command, spec, context->strings))
        report_errno(report, "prepare the command");
    meter_start(&supervisor->meter, spec, context->confined, supervisor->folder, report);
    if (!report_failed(report) && enter_work(supervisor))
        supervisor->pid = command_start(&command, report);
    close_if_open(command.descriptors[STDIN_FILENO]);
    command_clear(&command);
}

static int64_t micros(struct timeval time) {
    return time.tv_sec * INT64_C(1000000) + time.tv_usec;
}

/* Returns as wait4 does. */
static pid_t reap_one(struct supervisor *supervisor, int options) {
    struct result *result = &supervisor->report->result;
    int status;
    struct rusage usage;
    pid_t pid = wait4(-1, &status, options | __WALL, &usage);
    if (pid <= 0)
        return pid;
    result->cpu_us += micros(usage.ru_utime) + micros(usage.ru_stime);
    result->peak_memory_bytes = MAX(result->peak_memory_bytes, (uint64_t)usage.ru_maxrss * 1024);
    if (pid != supervisor->pid)
        return pid;
    supervisor->pid = 0;
    result->run_us = meter_now_us() - supervisor->meter.started_us;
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
    return pid == 0;
}

static bool pump(struct supervisor *supervisor, struct output_pipe *stream) {
    ssize_t size = output_pump(stream);
    if (size < 0)
        return report_errno(supervisor->report, "save the run's output");
    meter_count_output(&supervisor->meter, size);
    return size > 0;
}

static void wait_for_event(struct supervisor *supervisor, int64_t until_us) {
    enum { STOP = RUN_STREAMS, CHILDREN, WATCH_COUNT };
    struct pollfd watches[WATCH_COUNT] = {
        {.fd = supervisor->streams[0].read_end, .events = POLLIN},
        {.fd = supervisor->streams[1].read_end, .events = POLLIN},
        [STOP] = {.fd = STDIN_FILENO, .events = POLLIN},
        [CHILDREN] = {.fd = supervisor->context->child_signals, .events = POLLIN},
    };
    int64_t wait_us = MAX(0, until_us - meter_now_us());
    poll(watches, WATCH_COUNT, (int)((wait_us + 999) / 1000));
    for (int i = 0; i < RUN_STREAMS; i++) {
        if (watches[i].revents)
            pump(supervisor, &supervisor->streams[i]);
    }
    struct signalfd_siginfo signal;
    if (watches[CHILDREN].revents && read(watches[CHILDREN].fd, &signal, sizeof signal) > 0) {
        bool others_left = reap_ended(supervisor);
        if (supervisor->pid == 0 && others_left && !result_succeeded(&supervisor->report->result))
            meter_check_processes(&supervisor->meter);
    }
    if (watches[STOP].revents && supervisor->pid > 0)
        report_fail(supervisor->report, OUTCOME_STOPPED, "%s", "");
}

static void move_output_to_files(struct supervisor *supervisor) {
    for (int i = 0; i < RUN_STREAMS; i++) {
        if (!output_move_to_file(&supervisor->streams[i]))
            report_errno(supervisor->report, "save the run's output");
    }
}

static void watch(struct supervisor *supervisor) {
    while (supervisor->pid > 0 && !report_failed(supervisor->report)) {
        if (meter_now_us() - supervisor->meter.started_us > LIVE_AFTER_US)
            move_output_to_files(supervisor);
        int64_t due_us = meter_check(&supervisor->meter);
        if (!report_failed(supervisor->report))
            wait_for_event(supervisor, due_us);
    }
}

static void clean_up(struct supervisor *supervisor) {
    while (reap_ended(supervisor)) {
        proc_kill_descendants(supervisor->context->confined);
        reap_one(supervisor, 0);
    }
    for (int i = 0; i < RUN_STREAMS; i++) {
        while (pump(supervisor, &supervisor->streams[i]))
            continue;
        output_close(&supervisor->streams[i]);
    }
}

static void run_in_folder(struct supervisor *supervisor) {
    struct run_report *report = supervisor->report;
    struct folder_state state;
    folder_state_open(&state, supervisor->folder);
    start(supervisor);
    watch(supervisor);
    clean_up(supervisor);
    report->network_used =
        supervisor->spec.has_own_network && network_state_changed(&supervisor->context->network);
    report->clean = folder_state_finish(&state);
    meter_finish(&supervisor->meter, report->clean == (CLEAN_WORK | CLEAN_TMP));
    if (supervisor->spec.has_overlay)
        report->clean &= ~CLEAN_WORK; /* An overlay's upper folder is never used twice. */
    else if (!supervisor->spec.has_stdin && !report->streams[0].in_file &&
             !report->streams[1].in_file)
        report->clean |= CLEAN_REST;
}

static bool receive_spec(struct run_spec *spec) {
    ssize_t size;
    while ((size = read(STDIN_FILENO, spec, sizeof *spec)) == PACKET_SHORT_BYTES)
        continue;
    return size == sizeof *spec;
}

bool supervise_next(const struct supervisor_context *context, struct run_report *report) {
    struct supervisor supervisor = {
        .context = context, .report = report, .folder = -1, .overlay = -1};
    if (!receive_spec(&supervisor.spec))
        return false;
    if (chdir(context->runs) < 0 || chdir(supervisor.spec.folder) < 0 ||
        (supervisor.folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        report_errno(report, "open the run's folder");
    if (!report_failed(report))
        run_in_folder(&supervisor);
    bool sent = packet_send(STDIN_FILENO, report, sizeof *report, supervisor.overlay);
    close_if_open(supervisor.overlay);
    close_if_open(supervisor.folder);
    return sent;
}
