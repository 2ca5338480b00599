#include "run/sandbox/helper/census.h"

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

struct tally {
    bool exact;
    uint32_t processes, threads;
    uint64_t private_bytes;
    uint64_t mapped_bytes, memory_file_bytes; /* Shared memory, seen two ways. */
    uint64_t unlinked_bytes;
    dev_t shm_device;
    void *files_seen;
};

struct file_name {
    uint64_t device, inode;
};

static int file_name_order(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct file_name));
}

static bool first_sight(struct tally *tally, const struct stat *status) {
    struct file_name *name = malloc(sizeof *name);
    if (!name)
        return true;
    *name = (struct file_name){status->st_dev, status->st_ino};
    struct file_name **kept = tsearch(name, &tally->files_seen, file_name_order);
    if (kept && *kept == name)
        return true;
    free(name);
    return false;
}

/* Files without a name, memfds among them, are found only through their descriptors. */
static void count_nameless_files(struct tally *tally, const char *folder) {
    char path[PATH_SIZE + NAME_MAX + 8];
    snprintf(path, sizeof path, "%s/fd", folder);
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), entry->d_name, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
            status.st_nlink > 0 || status.st_dev == tally->shm_device ||
            !first_sight(tally, &status))
            continue;
        struct statfs system;
        snprintf(path, sizeof path, "%s/fd/%s", folder, entry->d_name);
        bool in_memory = statfs(path, &system) == 0 && system.f_type == TMPFS_MAGIC;
        *(in_memory ? &tally->memory_file_bytes : &tally->unlinked_bytes) +=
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
    struct tally *tally = owner;
    char folder[PATH_SIZE], text[TEXT_SIZE];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    read_text(folder, "status", text);
    uint32_t threads = field(text, "\nThreads:");
    tally->processes++;
    tally->threads += threads;
    if (threads > 1 && !strstr(text, "\nRssAnon:")) {
        move_to_last_thread(folder, pid);
        read_text(folder, "status", text);
    }
    if (tally->exact) {
        read_text(folder, "smaps_rollup", text);
        tally->private_bytes += 1024 * (field(text, "\nPss_Anon:") + field(text, "\nSwapPss:"));
        tally->mapped_bytes += 1024 * field(text, "\nPss_Shmem:");
    } else {
        tally->private_bytes += 1024 * (field(text, "\nRssAnon:") + field(text, "\nVmSwap:"));
        tally->mapped_bytes += 1024 * field(text, "\nRssShmem:");
    }
    count_nameless_files(tally, folder);
}

/* In a sandbox, /dev/shm and the System V segments are the run's alone. */
static void count_shared_memory(struct tally *tally) {
    struct stat status;
    struct statfs shm;
    if (stat("/dev/shm", &status) == 0 && statfs("/dev/shm", &shm) == 0) {
        tally->shm_device = status.st_dev;
        tally->memory_file_bytes += (shm.f_blocks - shm.f_bfree) * shm.f_bsize;
    }
    struct shm_info segments;
    if (shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) >= 0)
        tally->memory_file_bytes += (segments.shm_rss + segments.shm_swp) * getpagesize();
}

static struct tally take_tally(bool confined, bool exact) {
    struct tally tally = {.exact = exact};
    if (confined)
        count_shared_memory(&tally);
    visit_descendants(confined, count_process, &tally);
    tdestroy(tally.files_seen, free);
    return tally;
}

static uint64_t memory_of(const struct tally *tally) {
    /* A mapped memory file shows in both figures. */
    bool mostly_mapped = tally->mapped_bytes > tally->memory_file_bytes;
    return tally->private_bytes + (mostly_mapped ? tally->mapped_bytes : tally->memory_file_bytes);
}

struct census census_take(bool confined, uint64_t exact_above_bytes) {
    struct tally tally = take_tally(confined, false);
    if (tally.processes > 1 && memory_of(&tally) > exact_above_bytes)
        tally = take_tally(confined, true);
    return (struct census){tally.threads, memory_of(&tally), tally.unlinked_bytes};
}

struct cpu_tally {
    struct cpu_census census;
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

static void count_cpu(void *owner, pid_t pid) {
    struct cpu_tally *tally = owner;
    char folder[PATH_SIZE], text[TEXT_SIZE];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    read_text(folder, "stat", text);
    for (int number = STAT_FIRST_TIME; number <= STAT_LAST_TIME; number++)
        tally->census.used_us +=
            strtoll(stat_field(text, number), NULL, 10) * 1000000 / sysconf(_SC_CLK_TCK);
    snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (struct dirent *entry;
         tally->census.runnable < tally->runnable_max && (entry = readdir(listing));) {
        snprintf(folder, sizeof folder, "/proc/%d/task/%.10s", pid, entry->d_name);
        if (entry->d_name[0] != '.' && read_text(folder, "stat", text))
            tally->census.runnable += *stat_field(text, STAT_STATE) == 'R';
    }
    closedir(listing);
}

struct cpu_census census_take_cpu(bool confined, uint32_t runnable_max) {
    struct cpu_tally tally = {.runnable_max = runnable_max};
    visit_descendants(confined, count_cpu, &tally);
    return tally.census;
}

static void kill_process(void *owner, pid_t pid) {
    (void)owner;
    kill(pid, SIGKILL);
}

void census_kill(bool confined) {
    if (confined && getpid() == 1)
        kill(-1, SIGKILL);
    else
        visit_descendants(false, kill_process, NULL);
}
