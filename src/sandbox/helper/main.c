/* souk-sandbox serves one slot of a seller, one run at a time (sandbox/protocol.h).
 *
 *   souk-sandbox confined USER [SOURCE TARGET]...   as pid 1 inside bubblewrap
 *   souk-sandbox unconfined RUNS_FOLDER
 *
 * It is linked statically, so that it starts in any image and forks quickly. */
#include "sandbox/helper/confine.h"
#include "sandbox/helper/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool receive_order(struct assignment *assignment) {
    int descriptors[2];
    if (!packet_receive(STDIN_FILENO, &assignment->order, sizeof assignment->order, descriptors, 2))
        return false;
    assignment->strings = descriptors[0];
    assignment->channel = descriptors[1];
    return true;
}

static void be_first_to_die_when_memory_is_short(void) {
    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score) {
        fputs("1000", score);
        fclose(score);
    }
}

static int serve_unconfined(const char *runs) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct assignment assignment = {.runs = runs};
    while (receive_order(&assignment)) {
        struct report report = {0};
        supervise(&assignment, &report);
    }
    return EXIT_SUCCESS;
}

/* The life of a run's pid 1. It gets ready while the run before it still goes on, and closes
 * `taken` to have its own successor made. */
static _Noreturn void serve_one_run(uid_t user, gid_t group, char *const *late_mounts, int taken) {
    static struct report report;
    signal(SIGCHLD, SIG_DFL);
    confine_prepare(user, group, &report);
    struct assignment assignment = {
        .runs = INSIDE_WORK, .confined = true, .late_mounts = late_mounts};
    if (receive_order(&assignment)) {
        close(taken);
        supervise(&assignment, &report);
    }
    _exit(EXIT_SUCCESS);
}

static bool daemon_is_there(void) {
    struct pollfd control = {.fd = STDIN_FILENO, .events = POLLRDHUP};
    return poll(&control, 1, 0) == 0;
}

/* When this returns, the kernel kills whatever is left in the sandbox. */
static int serve_confined(uid_t unprivileged, char *const *late_mounts) {
    static struct report failure;
    if (!confine_drop_root(unprivileged, &failure)) {
        fputs(failure.result.detail, stderr);
        return EXIT_FAILURE;
    }
    confine_abstract_sockets();
    uid_t user = getuid();
    gid_t group = getgid();
    signal(SIGCHLD, SIG_IGN);
    while (daemon_is_there()) {
        int taken[2];
        pid_t child = pipe2(taken, O_CLOEXEC) == 0 ? confine_fork() : -1;
        if (child < 0) {
            perror("cannot create a run's namespaces");
            return EXIT_FAILURE;
        }
        if (child == 0)
            serve_one_run(user, group, late_mounts, taken[1]);
        close(taken[1]);
        poll(&(struct pollfd){.fd = taken[0]}, 1, -1);
        close(taken[0]);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    bool confined = argc >= 3 && strcmp(argv[1], "confined") == 0;
    if (!confined && (argc != 3 || strcmp(argv[1], "unconfined") != 0)) {
        fputs("souk-sandbox is started by souk itself; try `souk up --sell`\n", stderr);
        return 2;
    }
    closefrom(STDERR_FILENO + 1);
    prctl(PR_SET_NAME, "souk-sandbox");
    umask(022);
    be_first_to_die_when_memory_is_short();
    return confined ? serve_confined(strtoul(argv[2], NULL, 10), argv + 3)
                    : serve_unconfined(argv[2]);
}
