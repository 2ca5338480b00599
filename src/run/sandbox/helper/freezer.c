#include "run/sandbox/helper/freezer.h"

#include "run/sandbox/helper/proc_usage.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FOLLOW_CHILDREN = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE,
    UNSETTLED_PASSES_MAX = 8,
};

struct freezer_pass {
    struct freezer *freezer;
    uint64_t thread_sum;
    bool all_stopped;
};

static bool is_held(pid_t thread, siginfo_t *cause) {
    return ptrace(PTRACE_GETSIGINFO, thread, NULL, cause) == 0;
}

static bool interrupt(pid_t thread) {
    return ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) == 0 ||
           (syscall(SYS_ptrace, PTRACE_SEIZE, thread, 0L, (long)FOLLOW_CHILDREN) == 0 &&
            ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) == 0);
}

/* After vfork, a parent cannot stop until its child has gone on. */
static bool is_forking(pid_t pid, pid_t thread) {
    long call = proc_thread_call(pid, thread);
#ifdef SYS_vfork
    if (call == SYS_vfork)
        return true;
#endif
    return call == SYS_clone || call == SYS_clone3;
}

static bool has_ended(char state) {
    return state == 'Z' || state == 'X' || state == '\0';
}

static void freeze_thread(void *owner, pid_t pid, pid_t thread) {
    struct freezer_pass *pass = owner;
    pass->thread_sum += (uint64_t)thread;
    if (is_held(thread, &(siginfo_t){0}))
        return;
    bool interrupted = interrupt(thread);
    char state = proc_thread_state(pid, thread);
    if (has_ended(state) || state == 't' || (state == 'T' && !interrupted))
        return;
    if (!interrupted) {
        pass->freezer->used_signals = true;
        tgkill(pid, thread, SIGSTOP);
    }
    pass->all_stopped &= state == 'D' && is_forking(pid, thread);
}

bool freezer_freeze(struct freezer *freezer) {
    struct freezer_pass pass = {.freezer = freezer, .all_stopped = true};
    proc_visit_threads(freezer->confined, freeze_thread, &pass);
    bool settled = pass.thread_sum == freezer->thread_sum;
    freezer->thread_sum = pass.thread_sum;
    /* Processes that fork and exit can stay ahead of every pass, but not of a signal to all. */
    if (!settled && ++freezer->unsettled_passes > UNSETTLED_PASSES_MAX) {
        freezer->used_signals = true;
        proc_signal_descendants(freezer->confined, SIGSTOP);
    }
    return settled && pass.all_stopped;
}

void freezer_release(pid_t thread) {
    siginfo_t cause;
    if (!is_held(thread, &cause))
        return;
    /* A thread that stopped as a signal reached it must still get that signal. */
    bool is_ptrace_event = cause.si_code > UINT8_MAX;
    syscall(SYS_ptrace, PTRACE_DETACH, thread, 0L, is_ptrace_event ? 0L : (long)cause.si_signo);
}

static void thaw_thread(void *owner, pid_t pid, pid_t thread) {
    (void)owner, (void)pid;
    freezer_release(thread);
}

void freezer_thaw(struct freezer *freezer) {
    proc_visit_threads(freezer->confined, thaw_thread, NULL);
    if (freezer->used_signals)
        proc_signal_descendants(freezer->confined, SIGCONT);
    *freezer = (struct freezer){.confined = freezer->confined};
}
