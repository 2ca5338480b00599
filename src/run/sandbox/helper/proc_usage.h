/* The memory, threads and processor time of this process's descendants. They are read from /proc,
 * since an ordinary user seldom has a cgroup to use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

/* Sends SIGKILL to every descendant. Outside a pid namespace, one that forks meanwhile is missed,
 * so repeat until there is no child left to wait for. */
void proc_kill_descendants(bool confined);
