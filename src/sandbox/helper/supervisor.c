#include "sandbox/helper/supervisor.h"

#include "sandbox/helper/census.h"
#include "sandbox/helper/command.h"
#include "sandbox/helper/confine.h"
#include "sandbox/helper/meter.h"
#include "sandbox/helper/stream.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { LIVE_AFTER_US = 100000 }; /* Nobody follows a shorter run, so its output stays in memory. */

struct supervisor {
    const struct assignment *assignment;
    struct report *report;
    int folder, overlay, child_signals;
    struct command command;
    pid_t pid; /* The command's; 0 once it has ended. */
    struct stream streams[RUN_STREAMS];
    struct meter meter;
};

/* Whatever a run could change of an empty folder, for the next run to find. The change time alone
 * would miss a change within one tick of the kernel's clock. */
struct fingerprint {
    int64_t changed_s, changed_ns, modified_s, mode, attribute_bytes, flags;
};

static struct fingerprint fingerprint_of(int parent, const char *name) {
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status = {0};
    if (folder < 0)
        return (struct fingerprint){0};
    int flags = 0;
    fstat(folder, &status);
    ioctl(folder, FS_IOC_GETFLAGS, &flags);
    struct fingerprint fingerprint = {status.st_ctim.tv_sec,       status.st_ctim.tv_nsec,
                                      status.st_mtim.tv_sec,       status.st_mode,
                                      flistxattr(folder, NULL, 0), flags};
    close(folder);
    return fingerprint;
}

static void take_fingerprints(int folder, struct fingerprint fingerprints[static 2]) {
    fingerprints[0] = fingerprint_of(folder, FOLDER_WORK);
    fingerprints[1] = fingerprint_of(folder, FOLDER_TMP);
}

static void close_if_open(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

static int open_stdin(const struct assignment *assignment, struct report *report) {
    if (assignment->order.has_stdin && assignment->confined)
        return confine_open_stdin(report);
    int file = open(assignment->order.has_stdin ? FOLDER_STDIN : "/dev/null", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        report_errno(report, "open standard input");
    return file;
}

static bool enter_work(struct supervisor *supervisor) {
    const struct assignment *assignment = supervisor->assignment;
    struct report *report = supervisor->report;
    if (!assignment->confined)
        return chdir(FOLDER_WORK) == 0 || report_errno(report, "enter the working folder");
    if (!confine_enter(&assignment->order, assignment->late_mounts, report))
        return false;
    if (assignment->order.has_lent)
        supervisor->overlay = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return true;
}

static int watch_children(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void start(struct supervisor *supervisor) {
    const struct assignment *assignment = supervisor->assignment;
    struct report *report = supervisor->report;
    struct command *command = &supervisor->command;
    int *descriptors = command->descriptors;
    descriptors[0] = open_stdin(assignment, report);
    for (int i = 0; i < RUN_STREAMS; i++)
        descriptors[1 + i] = stream_open(&supervisor->streams[i], supervisor->folder,
                                         FOLDER_STREAM(i), &report->streams[i]);
    supervisor->child_signals = watch_children();
    if (descriptors[1] < 0 || descriptors[2] < 0 || supervisor->child_signals < 0 ||
        !command_read(command, &assignment->order, assignment->strings))
        report_errno(report, "prepare the command");
    meter_start(&supervisor->meter, &assignment->order, command->confined, supervisor->folder,
                report);
    if (!report_failed(report) && enter_work(supervisor))
        supervisor->pid = command_start(command, report);
    for (int i = 0; i < 3; i++)
        close_if_open(descriptors[i]);
    command_clear(command);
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
        {.fd = supervisor->streams[0].pipe, .events = POLLIN},
        {.fd = supervisor->streams[1].pipe, .events = POLLIN},
        [STOP] = {.fd = supervisor->assignment->channel, .events = POLLIN},
        [CHILDREN] = {.fd = supervisor->child_signals, .events = POLLIN},
    };
    int64_t wait_us = MAX(0, until_us - meter_now_us());
    poll(watches, WATCH_COUNT, (int)((wait_us + 999) / 1000));
    for (int i = 0; i < RUN_STREAMS; i++) {
        if (watches[i].revents)
            pump(supervisor, &supervisor->streams[i]);
    }
    struct signalfd_siginfo signal;
    if (watches[CHILDREN].revents && read(supervisor->child_signals, &signal, sizeof signal) > 0) {
        bool others_left = reap_ended(supervisor);
        if (supervisor->pid == 0 && others_left && !result_succeeded(&supervisor->report->result))
            meter_check_processes(&supervisor->meter);
    }
    if (watches[STOP].revents && supervisor->pid > 0)
        report_fail(supervisor->report, OUTCOME_SELLER_FAULT, "stopped");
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
        census_kill(supervisor->assignment->confined);
        reap_one(supervisor, 0);
    }
    for (int i = 0; i < RUN_STREAMS; i++) {
        while (pump(supervisor, &supervisor->streams[i]))
            continue;
        stream_close(&supervisor->streams[i]);
    }
    close_if_open(supervisor->child_signals);
}

static void run_in_folder(struct supervisor *supervisor) {
    struct report *report = supervisor->report;
    struct fingerprint before[2], after[2];
    take_fingerprints(supervisor->folder, before);
    start(supervisor);
    watch(supervisor);
    wind_up(supervisor);
    if (meter_finish(&supervisor->meter) && !supervisor->assignment->order.has_stdin &&
        !supervisor->assignment->order.has_lent && !report->streams[0].in_file &&
        !report->streams[1].in_file) {
        take_fingerprints(supervisor->folder, after);
        report->untouched = memcmp(before, after, sizeof before) == 0;
    }
}

void supervise(const struct assignment *assignment, struct report *report) {
    struct supervisor supervisor = {
        .assignment = assignment,
        .report = report,
        .folder = -1,
        .overlay = -1,
        .command = {.limits = &assignment->order.limits,
                    .confined = assignment->confined,
                    .normal_priority = assignment->order.normal_priority},
    };
    if (chdir(assignment->runs) < 0 || chdir(assignment->order.folder) < 0 ||
        (supervisor.folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        report_errno(report, "open the run's folder");
    if (!report_failed(report))
        run_in_folder(&supervisor);
    packet_send(assignment->channel, report, sizeof *report, &supervisor.overlay,
                supervisor.overlay >= 0);
    close_if_open(supervisor.overlay);
    close_if_open(supervisor.folder);
    close(assignment->strings);
    close(assignment->channel);
}
