#include "run/sandbox/slot.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COMPLAINT_SIZE = 512 };

/* In a session of its own the helper has no terminal, and outlives a signal to the daemon's group
 * long enough to clear up. Returns an errno value. */
static int spawn(struct slot *slot, const struct command_line *line, int control) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, control, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, slot->log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, slot->log, STDERR_FILENO);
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
    int status = posix_spawnp(&slot->pid, argv[0], &actions, &attributes, argv, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static bool launch(struct slot *slot, const struct command_line *line, GError **error) {
    const char *program = line->words->pdata[0];
    int ends[2];
    slot->log = memory_file("", 0);
    slot->strings = memory_file("", 0);
    if (slot->log < 0 || slot->strings < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return sandbox_fail(error, "cannot start %s", program);
    slot->control = ends[0];
    packet_send(slot->control, "", PACKET_SHORT_BYTES, slot->strings);
    int status = spawn(slot, line, ends[1]);
    close(ends[1]);
    errno = status;
    if (status == 0)
        slot->process = (int)syscall(SYS_pidfd_open, slot->pid, 0);
    return slot->process >= 0 || sandbox_fail(error, "cannot start %s", program);
}

bool slot_start(struct slot *slot, const struct view *view, const struct site *site,
                GError **error) {
    *slot = (struct slot){.process = -1, .control = -1, .log = -1, .strings = -1};
    struct command_line line;
    bool started = view_command_line(view, site, &line, error) && launch(slot, &line, error);
    command_line_clear(&line);
    if (!started)
        slot_clear(slot);
    return started;
}

void slot_dismiss(struct slot *slot) {
    if (slot->control >= 0)
        shutdown(slot->control, SHUT_WR);
}

/* The process group holds bubblewrap, the helper and the run's pid 1, but not the command. */
void slot_resume(const struct slot *slot) {
    killpg(slot->pid, SIGCONT);
}

void slot_kill(const struct slot *slot) {
    killpg(slot->pid, SIGKILL);
}

static void await_exit(const struct slot *slot) {
    struct pollfd exited = {.fd = slot->process, .events = POLLIN};
    slot_resume(slot);
    if (slot->process < 0 || TEMP_FAILURE_RETRY(poll(&exited, 1, SLOT_PATIENCE_S * 1000)) <= 0)
        slot_kill(slot);
    TEMP_FAILURE_RETRY(waitpid(slot->pid, NULL, 0));
}

void slot_clear(struct slot *slot) {
    slot_dismiss(slot);
    if (slot->pid > 0)
        await_exit(slot);
    const int descriptors[] = {slot->process, slot->control, slot->log, slot->strings};
    for (size_t i = 0; i < G_N_ELEMENTS(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

bool slot_yield(const struct slot *slot, bool yields) {
    g_autofree char *path = g_strdup_printf("/proc/%d/autogroup", slot->pid);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    bool refused = write(file, yields ? "19" : "00", 2) < 0 && errno == EAGAIN;
    close(file);
    return !refused;
}

static uint32_t append_strings(GString *out, char *const *list) {
    uint32_t count = 0;
    for (; list[count]; count++)
        g_string_append_len(out, list[count], (gssize)strlen(list[count]) + 1);
    return count;
}

bool slot_order(struct slot *slot, struct order *order, char *const *argv, char *const *environment,
                GError **error) {
    g_autoptr(GString) text = g_string_sized_new(512);
    order->argument_count = append_strings(text, argv);
    order->variable_count = append_strings(text, environment);
    order->string_bytes = text->len;
    if (pwrite(slot->strings, text->str, text->len, 0) != (ssize_t)text->len)
        return sandbox_fail(error, "cannot hand a run to its sandbox");
    /* If this fails, the socket ends without a report, as when the helper dies later. */
    packet_send(slot->control, order, sizeof *order, -1);
    return true;
}

void slot_stop(struct slot *slot) {
    packet_send(slot->control, "", PACKET_SHORT_BYTES, -1);
}

char *slot_complaint(const struct slot *slot) {
    char text[COMPLAINT_SIZE] = "";
    if (pread(slot->log, text, sizeof text - 1, 0) <= 0)
        return g_strdup("the sandbox was killed");
    return g_strdup(g_strstrip(text));
}

bool slot_receive_usage(struct slot *slot, struct usage *usage) {
    return recv(slot->control, NULL, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) == sizeof *usage &&
           recv(slot->control, usage, sizeof *usage, 0) == sizeof *usage;
}

bool slot_receive(struct slot *slot, struct report *report, int *overlay) {
    bool received =
        packet_receive(slot->control, report, sizeof *report, overlay) == sizeof *report;
    g_autofree char *detail =
        received ? g_strndup(report->result.detail, REASON_SIZE) : slot_complaint(slot);
    if (!received)
        *report = (struct report){.result.outcome = OUTCOME_SELLER_FAULT};
    text_assign(report->result.detail, REASON_SIZE, detail);
    return received;
}
