/* The memory, threads and processor time of this process's descendants. They are read from /proc,
 * since an ordinary user seldom has a cgroup to use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_usage {
    uint32_t threads;
    /* Pages that the kernel cannot drop: not address space, and not mapped files. */
    uint64_t memory_bytes;
    uint64_t unlinked_bytes; /* On disk, in files that were deleted but are still open. */
};

/* Counting the pages that forked processes share only once is slow, so it is done only if the quick
 * figure is above `exact_above_bytes`. */
struct proc_usage proc_usage_read(bool confined, uint64_t exact_above_bytes);

struct proc_cpu_usage {
    uint32_t runnable; /* Threads that have a core or wait for one. */
    int64_t used_us;   /* By the living processes, and the children that they have waited for. */
};

/* Stops counting runnable threads at `runnable_max`. */
struct proc_cpu_usage proc_usage_read_cpu(bool confined, uint32_t runnable_max);

void proc_visit_threads(bool confined, void (*visit)(void *owner, pid_t pid, pid_t thread),
                        void *owner);
/* The letter that `ps` shows, or 0 if the thread is gone. */
char proc_thread_state(pid_t pid, pid_t thread);
/* The number of the system call in which it waits, or -1. */
long proc_thread_call(pid_t pid, pid_t thread);

/* Outside a pid namespace, a descendant that is forked meanwhile is missed. So repeat SIGKILL until
 * there is no child left to wait for. */
void proc_signal_descendants(bool confined, int signal);
