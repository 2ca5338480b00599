#include "run/sandbox/helper/proc_usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { PATH_SIZE = 64, TEXT_SIZE = 8192, ANCESTORS_MAX = 4096, BLOCK_BYTES = 512 };

static bool read_text(const char *folder, const char *name, char text[static TEXT_SIZE]) {
    char path[2 * PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, TEXT_SIZE - 1);
    if (file >= 0)
        close(file);
    text[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

static uint64_t field(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static bool is_descendant(pid_t pid, pid_t self) {
    for (int i = 0; i < ANCESTORS_MAX && pid > 1; i++) {
        char folder[PATH_SIZE], text[TEXT_SIZE];
        snprintf(folder, sizeof folder, "/proc/%d", pid);
        read_text(folder, "status", text);
        pid = (pid_t)field(text, "\nPPid:");
        if (pid == self)
            return true;
    }
    return false;
}

static void visit_descendants(bool confined, void (*visit)(void *owner, pid_t pid), void *owner) {
    DIR *listing = opendir("/proc");
    if (!listing)
        return;
    pid_t self = getpid();
    for (struct dirent *entry; (entry = readdir(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != self && (confined || is_descendant(pid, self)))
            visit(owner, pid);
    }
    closedir(listing);
}

struct proc_totals {
    bool exact;
    uint32_t processes, threads;
    uint64_t private_bytes;
    uint64_t mapped_bytes, memory_file_bytes; /* Shared memory, seen two ways. */
    uint64_t unlinked_bytes;
    dev_t shm_device;
    void *files_seen;
};

struct file_identity {
    uint64_t device, inode;
};

static int compare_identities(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct file_identity));
}

static bool is_first_seen(struct proc_totals *totals, const struct stat *status) {
    struct file_identity *name = malloc(sizeof *name);
    if (!name)
        return true;
    *name = (struct file_identity){status->st_dev, status->st_ino};
    struct file_identity **kept = tsearch(name, &totals->files_seen, compare_identities);
    if (kept && *kept == name)
        return true;
    free(name);
    return false;
}

/* Files without a name, memfds among them, are found only through their descriptors. */
static void count_nameless_files(struct proc_totals *totals, const char *folder) {
    char path[PATH_SIZE + NAME_MAX + 8];
    snprintf(path, sizeof path, "%s/fd", folder);
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), entry->d_name, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
            status.st_nlink > 0 || status.st_dev == totals->shm_device ||
            !is_first_seen(totals, &status))
            continue;
        struct statfs system;
        snprintf(path, sizeof path, "%s/fd/%s", folder, entry->d_name);
        bool in_memory = statfs(path, &system) == 0 && system.f_type == TMPFS_MAGIC;
        *(in_memory ? &totals->memory_file_bytes : &totals->unlinked_bytes) +=
            (uint64_t)status.st_blocks * BLOCK_BYTES;
    }
    closedir(listing);
}

/* Once a process's first thread has ended, only the others show its memory and files. */
static void move_to_last_thread(char folder[static PATH_SIZE], pid_t pid) {
    snprintf(folder, PATH_SIZE, "/proc/%d/task", pid);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        snprintf(folder, PATH_SIZE, "/proc/%d/task/%.10s", pid, entry->d_name);
    closedir(listing);
}

static void count_process(void *owner, pid_t pid) {
    struct proc_totals *totals = owner;
    char folder[PATH_SIZE], text[TEXT_SIZE];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    read_text(folder, "status", text);
    uint32_t threads = field(text, "\nThreads:");
    totals->processes++;
    totals->threads += threads;
    if (threads > 1 && !strstr(text, "\nRssAnon:")) {
        move_to_last_thread(folder, pid);
        read_text(folder, "status", text);
    }
    if (totals->exact) {
        read_text(folder, "smaps_rollup", text);
        totals->private_bytes += 1024 * (field(text, "\nPss_Anon:") + field(text, "\nSwapPss:"));
        totals->mapped_bytes += 1024 * field(text, "\nPss_Shmem:");
    } else {
        totals->private_bytes += 1024 * (field(text, "\nRssAnon:") + field(text, "\nVmSwap:"));
        totals->mapped_bytes += 1024 * field(text, "\nRssShmem:");
    }
    count_nameless_files(totals, folder);
}

/* In a sandbox, /dev/shm and the System V segments are the run's alone. */
static void count_shared_memory(struct proc_totals *totals) {
    struct stat status;
    struct statfs shm;
    if (stat("/dev/shm", &status) == 0 && statfs("/dev/shm", &shm) == 0) {
        totals->shm_device = status.st_dev;
        totals->memory_file_bytes += (shm.f_blocks - shm.f_bfree) * shm.f_bsize;
    }
    struct shm_info segments;
    if (shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) >= 0)
        totals->memory_file_bytes += (segments.shm_rss + segments.shm_swp) * getpagesize();
}

static struct proc_totals add_up(bool confined, bool exact) {
    struct proc_totals totals = {.exact = exact};
    if (confined)
        count_shared_memory(&totals);
    visit_descendants(confined, count_process, &totals);
    tdestroy(totals.files_seen, free);
    return totals;
}

static uint64_t memory_of(const struct proc_totals *totals) {
    /* A mapped memory file shows in both figures. */
    bool mostly_mapped = totals->mapped_bytes > totals->memory_file_bytes;
    return totals->private_bytes +
           (mostly_mapped ? totals->mapped_bytes : totals->memory_file_bytes);
}

struct proc_usage proc_usage_read(bool confined, uint64_t exact_above_bytes) {
    struct proc_totals totals = add_up(confined, false);
    if (totals.processes > 1 && memory_of(&totals) > exact_above_bytes)
        totals = add_up(confined, true);
    return (struct proc_usage){totals.threads, memory_of(&totals), totals.unlinked_bytes};
}

struct proc_cpu_totals {
    struct proc_cpu_usage usage;
    uint32_t runnable_max;
};

/* Field `number`, from 3 on, of a /proc/PID/stat. The second is a name that may hold anything. */
static const char *stat_field(const char *text, int number) {
    const char *at = strrchr(text, ')');
    for (int i = 2; at && i < number; i++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

enum { STAT_STATE = 3, STAT_FIRST_TIME = 14, STAT_LAST_TIME = 17 };

struct thread_visitor {
    void (*visit)(void *owner, pid_t pid, pid_t thread);
    void *owner;
};

static void visit_threads_of(void *owner, pid_t pid) {
    const struct thread_visitor *visitor = owner;
    char folder[PATH_SIZE];
    snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] != '.')
            visitor->visit(visitor->owner, pid, (pid_t)strtol(entry->d_name, NULL, 10));
    }
    closedir(listing);
}

void proc_visit_threads(bool confined, void (*visit)(void *owner, pid_t pid, pid_t thread),
                        void *owner) {
    visit_descendants(confined, visit_threads_of, &(struct thread_visitor){visit, owner});
}

static void read_of_thread(pid_t pid, pid_t thread, const char *name, char text[static TEXT_SIZE]) {
    char folder[PATH_SIZE];
    snprintf(folder, sizeof folder, "/proc/%d/task/%d", pid, thread);
    read_text(folder, name, text);
}

char proc_thread_state(pid_t pid, pid_t thread) {
    char text[TEXT_SIZE];
    read_of_thread(pid, thread, "stat", text);
    return *stat_field(text, STAT_STATE);
}

long proc_thread_call(pid_t pid, pid_t thread) {
    char text[TEXT_SIZE], *end;
    read_of_thread(pid, thread, "syscall", text);
    long call = strtol(text, &end, 10);
    return end == text ? -1 : call;
}

static void count_runnable(void *owner, pid_t pid, pid_t thread) {
    struct proc_cpu_totals *totals = owner;
    if (totals->usage.runnable < totals->runnable_max)
        totals->usage.runnable += proc_thread_state(pid, thread) == 'R';
}

static void count_cpu(void *owner, pid_t pid) {
    struct proc_cpu_totals *totals = owner;
    char folder[PATH_SIZE], text[TEXT_SIZE];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    read_text(folder, "stat", text);
    for (int number = STAT_FIRST_TIME; number <= STAT_LAST_TIME; number++)
        totals->usage.used_us +=
            strtoll(stat_field(text, number), NULL, 10) * 1000000 / sysconf(_SC_CLK_TCK);
    visit_threads_of(&(struct thread_visitor){count_runnable, totals}, pid);
}

struct proc_cpu_usage proc_usage_read_cpu(bool confined, uint32_t runnable_max) {
    struct proc_cpu_totals totals = {.runnable_max = runnable_max};
    visit_descendants(confined, count_cpu, &totals);
    return totals.usage;
}

static void signal_process(void *signal, pid_t pid) {
    kill(pid, *(const int *)signal);
}

void proc_signal_descendants(bool confined, int signal) {
    if (confined && getpid() == 1)
        kill(-1, signal);
    else
        visit_descendants(false, signal_process, &signal);
}
