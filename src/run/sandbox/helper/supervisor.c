#include "run/sandbox/helper/supervisor.h"

#include "run/sandbox/helper/census.h"
#include "run/sandbox/helper/command.h"
#include "run/sandbox/helper/confine.h"
#include "run/sandbox/helper/fingerprint.h"
#include "run/sandbox/helper/meter.h"
#include "run/sandbox/helper/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIVE_AFTER_US = 100000 }; /* Nobody follows a shorter run, so its output stays in memory. */

struct supervisor {
    const struct station *station;
    struct order order;
    struct report *report;
    int folder, overlay;
    pid_t pid; /* The command's; 0 once it has ended. */
    struct stream streams[RUN_STREAMS];
    struct meter meter;
};

static void close_if_open(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

static int open_stdin(const struct supervisor *supervisor) {
    struct report *report = supervisor->report;
    if (supervisor->order.has_stdin && supervisor->station->confined)
        return confine_open_stdin(report);
    int file = open(supervisor->order.has_stdin ? FOLDER_STDIN : "/dev/null", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        report_errno(report, "open standard input");
    return file;
}

static bool enter_work(struct supervisor *supervisor) {
    const struct station *station = supervisor->station;
    struct report *report = supervisor->report;
    if (!station->confined)
        return chdir(FOLDER_WORK) == 0 || report_errno(report, "enter the working folder");
    if (!confine_enter(&supervisor->order, station->late_mounts, report))
        return false;
    if (supervisor->order.has_lent)
        supervisor->overlay = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return true;
}

static void start(struct supervisor *supervisor) {
    const struct station *station = supervisor->station;
    const struct order *order = &supervisor->order;
    struct report *report = supervisor->report;
    struct command command = {
        .descriptors = {open_stdin(supervisor)},
        .limits = &order->limits,
        .confined = station->confined,
        .normal_priority = order->normal_priority,
    };
    for (int i = 0; i < RUN_STREAMS; i++)
        command.descriptors[1 + i] = stream_open(&supervisor->streams[i], supervisor->folder,
                                                 FOLDER_STREAM(i), &report->streams[i]);
    if (command.descriptors[1] < 0 || command.descriptors[2] < 0 ||
        !command_read(&command, order, station->strings))
        report_errno(report, "prepare the command");
    meter_start(&supervisor->meter, order, station->confined, supervisor->folder, report);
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

static bool pump(struct supervisor *supervisor, struct stream *stream) {
    ssize_t size = stream_pump(stream);
    if (size < 0)
        return report_errno(supervisor->report, "save the run's output");
    meter_count_output(&supervisor->meter, size);
    return size > 0;
}

static void wait_for_news(struct supervisor *supervisor, int64_t until_us) {
    enum { STOP = RUN_STREAMS, CHILDREN, WATCH_COUNT };
    struct pollfd watches[WATCH_COUNT] = {
        {.fd = supervisor->streams[0].outlet, .events = POLLIN},
        {.fd = supervisor->streams[1].outlet, .events = POLLIN},
        [STOP] = {.fd = STDIN_FILENO, .events = POLLIN},
        [CHILDREN] = {.fd = supervisor->station->child_signals, .events = POLLIN},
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
        report_fail(supervisor->report, OUTCOME_SELLER_FAULT, DETAIL_STOPPED);
}

static void publish_streams(struct supervisor *supervisor) {
    for (int i = 0; i < RUN_STREAMS; i++) {
        if (!stream_publish(&supervisor->streams[i]))
            report_errno(supervisor->report, "save the run's output");
    }
}

static void watch(struct supervisor *supervisor) {
    while (supervisor->pid > 0 && !report_failed(supervisor->report)) {
        if (meter_now_us() - supervisor->meter.started_us > LIVE_AFTER_US)
            publish_streams(supervisor);
        int64_t due_us = meter_check(&supervisor->meter);
        if (!report_failed(supervisor->report))
            wait_for_news(supervisor, due_us);
    }
}

static void wind_up(struct supervisor *supervisor) {
    while (reap_ended(supervisor)) {
        census_kill(supervisor->station->confined);
        reap_one(supervisor, 0);
    }
    for (int i = 0; i < RUN_STREAMS; i++) {
        while (pump(supervisor, &supervisor->streams[i]))
            continue;
        stream_close(&supervisor->streams[i]);
    }
}

static void run_in_folder(struct supervisor *supervisor) {
    struct report *report = supervisor->report;
    struct fingerprint fingerprint;
    fingerprint_take(&fingerprint, supervisor->folder);
    start(supervisor);
    watch(supervisor);
    wind_up(supervisor);
    report->network_used =
        supervisor->order.has_own_network && network_state_changed(&supervisor->station->network);
    report->clean = fingerprint_finish(&fingerprint);
    meter_finish(&supervisor->meter, report->clean == (CLEAN_WORK | CLEAN_TMP));
    if (supervisor->order.has_lent)
        report->clean &= ~CLEAN_WORK; /* An overlay's top is never used twice. */
    else if (!supervisor->order.has_stdin && !report->streams[0].in_file &&
             !report->streams[1].in_file)
        report->clean |= CLEAN_REST;
}

static bool receive_order(struct order *order) {
    ssize_t size;
    while ((size = read(STDIN_FILENO, order, sizeof *order)) == PACKET_SHORT_BYTES)
        continue;
    return size == sizeof *order;
}

bool supervise_next(const struct station *station, struct report *report) {
    struct supervisor supervisor = {
        .station = station, .report = report, .folder = -1, .overlay = -1};
    if (!receive_order(&supervisor.order))
        return false;
    if (chdir(station->runs) < 0 || chdir(supervisor.order.folder) < 0 ||
        (supervisor.folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        report_errno(report, "open the run's folder");
    if (!report_failed(report))
        run_in_folder(&supervisor);
    bool sent = packet_send(STDIN_FILENO, report, sizeof *report, supervisor.overlay);
    close_if_open(supervisor.overlay);
    close_if_open(supervisor.folder);
    return sent;
}
