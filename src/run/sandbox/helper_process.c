#include "run/sandbox/helper_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ERROR_TEXT_SIZE = 512,
    KILL_PASSES_MAX = 4, /* A later pass finds the processes that were forked during one. */
};

/* An ordinary user's PATH lacks the folder of nft. */
char *helper_search_path(void) {
    const char *own = g_getenv("PATH");
    return own && *own ? g_strconcat(own, ":" SYSTEM_PATH, NULL) : g_strdup(SYSTEM_PATH);
}

/* In a session of its own the helper has no terminal, and outlives a signal to the daemon's group
 * long enough to clear up. Returns an errno value. */
static int spawn(struct helper_process *helper, const struct command_line *line, int control) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, control, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, helper->log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, helper->log, STDERR_FILENO);
    for (guint i = 0; i < line->descriptors->len; i++) {
        int descriptor = g_array_index(line->descriptors, int, i);
        posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
    }
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    char **argv = (char **)line->words->pdata;
    g_autofree char *folders = helper_search_path();
    g_autofree char *path = g_strconcat("PATH=", folders, NULL);
    int status =
        posix_spawnp(&helper->pid, argv[0], &actions, &attributes, argv, (char *[]){path, NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static bool launch(struct helper_process *helper, const struct command_line *line, GError **error) {
    const char *program = line->words->pdata[0];
    int ends[2];
    helper->log = memory_file("", 0);
    helper->strings = memory_file("", 0);
    if (helper->log < 0 || helper->strings < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return errno_fail(error, "cannot start %s", program);
    helper->control = ends[0];
    packet_send(helper->control, "", FIRST_PACKET_BYTES, helper->strings);
    int status = spawn(helper, line, ends[1]);
    close(ends[1]);
    errno = status;
    if (status == 0)
        helper->process = (int)syscall(SYS_pidfd_open, helper->pid, 0);
    return helper->process >= 0 || errno_fail(error, "cannot start %s", program);
}

bool helper_start(struct helper_process *helper, const struct sandbox_view *view,
                  const struct run_area *area, GError **error) {
    *helper = (struct helper_process){.process = -1, .control = -1, .log = -1, .strings = -1};
    struct command_line line;
    bool started = view_command_line(view, area, &line, error) && launch(helper, &line, error);
    command_line_clear(&line);
    if (!started)
        helper_clear(helper);
    return started;
}

void helper_close(struct helper_process *helper) {
    if (helper->control >= 0)
        shutdown(helper->control, SHUT_WR);
}

/* The process group holds bubblewrap, the helper and the run's pid 1, but not the command. */
void helper_resume(const struct helper_process *helper) {
    killpg(helper->pid, SIGCONT);
}

void helper_kill(const struct helper_process *helper) {
    killpg(helper->pid, SIGKILL);
}

/* A helper that was killed could not end its run. Without a sandbox, those processes outlive it,
 * but are still in its session. Until the helper is reaped, no other session can have that id. */
static void kill_session(pid_t session) {
    for (int pass = 0, found = 1; found > 0 && pass < KILL_PASSES_MAX; pass++) {
        g_autoptr(GDir) listing = g_dir_open("/proc", 0, NULL);
        found = 0;
        for (const char *name; listing && (name = g_dir_read_name(listing));) {
            pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);
            found += pid > 0 && pid != session && getsid(pid) == session && kill(pid, SIGKILL) == 0;
        }
    }
}

static void await_exit(const struct helper_process *helper) {
    struct pollfd exited = {.fd = helper->process, .events = POLLIN};
    helper_resume(helper);
    if (helper->process < 0 || TEMP_FAILURE_RETRY(poll(&exited, 1, HELPER_TIMEOUT_S * 1000)) <= 0)
        helper_kill(helper);
    siginfo_t end;
    if (TEMP_FAILURE_RETRY(waitid(P_PID, helper->pid, &end, WEXITED | WNOWAIT)) == 0 &&
        end.si_code != CLD_EXITED)
        kill_session(helper->pid);
    TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, 0));
}

void helper_clear(struct helper_process *helper) {
    helper_close(helper);
    if (helper->pid > 0)
        await_exit(helper);
    const int descriptors[] = {helper->process, helper->control, helper->log, helper->strings};
    for (size_t i = 0; i < G_N_ELEMENTS(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

bool helper_set_low_priority(const struct helper_process *helper, bool low_priority) {
    g_autofree char *path = g_strdup_printf("/proc/%d/autogroup", helper->pid);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    bool refused = write(file, low_priority ? "19" : "00", 2) < 0 && errno == EAGAIN;
    close(file);
    return !refused;
}

static uint32_t append_strings(GString *out, char *const *list) {
    uint32_t count = 0;
    for (; list[count]; count++)
        g_string_append_len(out, list[count], (gssize)strlen(list[count]) + 1);
    return count;
}

bool helper_start_run(struct helper_process *helper, struct run_spec *spec, char *const *argv,
                      char *const *environment, GError **error) {
    g_autoptr(GString) text = g_string_sized_new(512);
    spec->kind = ORDER_RUN;
    spec->argument_count = append_strings(text, argv);
    spec->variable_count = append_strings(text, environment);
    spec->string_bytes = text->len;
    if (pwrite(helper->strings, text->str, text->len, 0) != (ssize_t)text->len)
        return errno_fail(error, "cannot hand a run to its sandbox");
    /* If this fails, the socket ends without a report, as when the helper dies later. */
    spec_send(helper->control, spec);
    return true;
}

void helper_give_task(struct helper_process *helper, struct bytes head, int rest,
                      uint64_t input_bytes) {
    struct task_message order;
    g_assert(head.size <= sizeof order.request);
    order.kind = ORDER_TASK;
    order.request_size = head.size;
    order.input_bytes = input_bytes;
    if (head.size > 0)
        memcpy(order.request, head.data, head.size);
    packet_send(helper->control, &order, offsetof(struct task_message, request) + head.size, rest);
}

void helper_order(struct helper_process *helper, struct run_order order) {
    packet_send(helper->control, &order, sizeof order, -1);
}

char *helper_error_text(const struct helper_process *helper) {
    char text[ERROR_TEXT_SIZE] = "";
    if (pread(helper->log, text, sizeof text - 1, 0) <= 0)
        return g_strdup("the sandbox was killed");
    return g_strdup(g_strstrip(text));
}

bool helper_receive_notice(struct helper_process *helper, struct run_notice *notice) {
    return recv(helper->control, NULL, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) == sizeof *notice &&
           recv(helper->control, notice, sizeof *notice, 0) == sizeof *notice;
}

bool helper_receive_report(struct helper_process *helper, struct run_report *report, int *overlay) {
    bool received =
        packet_receive(helper->control, report, sizeof *report, overlay) == sizeof *report;
    g_autofree char *detail =
        received ? g_strndup(report->result.detail, REASON_SIZE) : helper_error_text(helper);
    if (!received)
        *report = (struct run_report){.result.outcome = OUTCOME_SELLER_FAULT};
    text_assign(report->result.detail, REASON_SIZE, detail);
    return received;
}
