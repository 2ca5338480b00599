/* The floor under any job runner: starting /bin/true, two at a time, and nothing else. */
#include <glib.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

enum { JOBS = 2000, SLOTS = 2 };

static void *run_share(void *unused) {
    for (int i = 0; i < JOBS / SLOTS; i++) {
        pid_t pid = 0;
        if (posix_spawn(&pid, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, NULL) != 0)
            g_error("cannot start /bin/true");
        waitpid(pid, NULL, 0);
    }
    return unused;
}

int main(void) {
    int64_t start_us = g_get_monotonic_time();
    GThread *slots[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        slots[i] = g_thread_new("slot", run_share, NULL);
    for (int i = 0; i < SLOTS; i++)
        g_thread_join(slots[i]);
    printf("{\"jobs_per_s\": %.0f}\n", JOBS * 1e6 / (double)(g_get_monotonic_time() - start_us));
    return 0;
}
