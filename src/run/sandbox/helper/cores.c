#include "run/sandbox/helper/cores.h"

#include "run/sandbox/helper/meter.h"
#include "run/sandbox/helper/proc_usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Each core has this many bytes of the folder. A claim is a read lock on any one of them. */
    CORE_BYTES = 1000000000,
    CLAIMS_COUNTED_MAX = 16,
    STAY_US = 20000,
    PAUSE_MIN_US = 200000,
    PAUSE_MAX_US = 2000000,
    PAUSE_FACTOR = 100, /* The pause after a check is this many times as long as the check took. */
};

static long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_nsec;
}

static off_t start_of(int core) {
    return (off_t)core * CORE_BYTES;
}

/* Counts other runs' locks, up to `most`. The kernel names any one lock in a range. */
static int count_locks(int claims, off_t start, off_t end, int most) {
    struct flock found = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
    if (most == 0 || start >= end || fcntl(claims, F_OFD_GETLK, &found) < 0 ||
        found.l_type == F_UNLCK)
        return 0;
    int count = 1 + count_locks(claims, start, found.l_start, most - 1);
    return count + count_locks(claims, found.l_start + 1, end, most - count);
}

static int other_claims(const struct cores *cores, int core, int most) {
    return count_locks(cores->claims, start_of(core), start_of(core + 1), most);
}

static void claim(struct cores *cores, int core) {
    fcntl(
        cores->claims, F_OFD_SETLK,
        &(struct flock){.l_type = F_RDLCK, .l_start = start_of(core) + nanoseconds(), .l_len = 1});
    CPU_SET(core, &cores->own);
}

static void give_up(struct cores *cores, int core) {
    fcntl(cores->claims, F_OFD_SETLK,
          &(struct flock){.l_type = F_UNLCK, .l_start = start_of(core), .l_len = CORE_BYTES});
    CPU_CLR(core, &cores->own);
}

/* Looks again afterwards, since another run may have claimed it at the same moment. */
static bool claim_if_free(struct cores *cores, int core) {
    if (other_claims(cores, core, 1) > 0)
        return false;
    claim(cores, core);
    if (other_claims(cores, core, 1) == 0)
        return true;
    give_up(cores, core);
    return false;
}

/* Lists the allowed cores that are not the run's. The list starts at the core where the kernel has
 * put this process, which is likely to be idle and costs no move. */
static int list_others(const struct cores *cores, int others[static CPU_SETSIZE]) {
    int count = 0, here = sched_getcpu();
    for (unsigned i = 0; i < CPU_SETSIZE; i++) {
        int core = (int)((here + i) % CPU_SETSIZE);
        if (CPU_ISSET(core, &cores->allowed) && !CPU_ISSET(core, &cores->own))
            others[count++] = core;
    }
    return count;
}

static int claim_free(struct cores *cores, int wanted) {
    int others[CPU_SETSIZE], count = list_others(cores, others), claimed = 0;
    for (int i = 0; i < count && claimed < wanted; i++)
        claimed += claim_if_free(cores, others[i]);
    return claimed;
}

static void claim_least_shared(struct cores *cores, int wanted) {
    int others[CPU_SETSIZE], claims[CPU_SETSIZE], count = list_others(cores, others);
    for (int i = 0; i < count; i++)
        claims[i] = other_claims(cores, others[i], CLAIMS_COUNTED_MAX);
    for (int level = 0; level <= CLAIMS_COUNTED_MAX; level++) {
        for (int i = 0; i < count && wanted > 0; i++) {
            if (claims[i] == level) {
                claim(cores, others[i]);
                wanted--;
            }
        }
    }
}

/* In the kernel's format, such as "0-3,8\n". */
static void write_online(const struct cores *cores) {
    struct online_cores *online = cores->online;
    if (!online || CPU_EQUAL(&online->listed, &cores->own))
        return;
    online->listed = cores->own;
    char text[CPU_SETSIZE * sizeof "1023,"];
    int length = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &cores->own))
            continue;
        int first = core;
        while (CPU_ISSET(core + 1, &cores->own))
            core++;
        length += sprintf(text + length, first == core ? "%d," : "%d-%d,", first, core);
    }
    text[length - 1] = '\n';
    if (pwrite(online->file, text, length, 0) == length)
        (void)!ftruncate(online->file, length);
}

static void claim_best(struct cores *cores, int wanted) {
    CPU_ZERO(&cores->own);
    wanted -= claim_free(cores, wanted);
    if (wanted > 0)
        claim_least_shared(cores, wanted);
}

void cores_take(struct cores *cores, uint32_t count, struct online_cores *online) {
    if (!cores->helper_stays && sched_getaffinity(0, sizeof cores->allowed, &cores->allowed) < 0)
        return;
    cores->online = online;
    cores->own = cores->allowed;
    cores->pinned = count > 0;
    if (cores->pinned) {
        if (cores->claims <= 0)
            cores->claims = open(CORES_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        cores->checked_us = meter_now_us();
        cores->due_us = cores->checked_us + PAUSE_MIN_US;
        cores->has_idle_ticks = false;
        claim_best(cores, count < CPU_SETSIZE ? (int)count : CPU_SETSIZE);
    }
    write_online(cores);
}

void cores_place_helper(struct cores *cores, bool stays) {
    const cpu_set_t *place = stays ? &cores->own : &cores->allowed;
    if (stays != cores->helper_stays || (stays && !CPU_EQUAL(place, &cores->stayed_on)))
        sched_setaffinity(0, sizeof *place, place);
    cores->helper_stays = stays;
    cores->stayed_on = *place;
}

void cores_enter(const struct cores *cores) {
    if (cores->pinned && !cores->helper_stays)
        sched_setaffinity(0, sizeof cores->own, &cores->own);
}

void cores_release(struct cores *cores) {
    cores_vacate(cores);
    cores->pinned = false;
}

/* Balancing. */

struct core_move {
    const cpu_set_t *own;
    int from, to; /* -1 if the run's cores are as they were. */
};

/* A thread that has pinned itself to some of the run's cores keeps as many. */
static void fit_thread(void *owner, pid_t pid, pid_t thread) {
    (void)pid;
    const struct core_move *move = owner;
    cpu_set_t mask, fitted;
    if (sched_getaffinity(thread, sizeof mask, &mask) < 0)
        return;
    CPU_AND(&fitted, &mask, move->own);
    if (move->from >= 0 && CPU_ISSET(move->from, &mask))
        CPU_SET(move->to, &fitted);
    if (!CPU_EQUAL(&fitted, &mask))
        sched_setaffinity(thread, sizeof fitted, CPU_COUNT(&fitted) > 0 ? &fitted : move->own);
}

static void fit_threads(const struct cores *cores, int from, int to) {
    proc_visit_threads(cores->online != NULL, fit_thread,
                       &(struct core_move){&cores->own, from, to});
}

void cores_vacate(struct cores *cores) {
    if (cores->pinned)
        fcntl(cores->claims, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

void cores_reclaim(struct cores *cores) {
    if (!cores->pinned)
        return;
    claim_best(cores, CPU_COUNT(&cores->own));
    write_online(cores);
    fit_threads(cores, -1, -1);
}

/* `to` is claimed already. */
static void move_run(struct cores *cores, int from, int to) {
    give_up(cores, from);
    write_online(cores);
    fit_threads(cores, from, to);
}

/* Replaces each core's count of idle ticks, and marks those that were idle for over half the time
 * since the last call. */
static void find_idle(struct cores *cores, int64_t elapsed_us, cpu_set_t *idle) {
    enum { IDLE_FIELD = 3 };
    CPU_ZERO(idle);
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return;
    int64_t half_ticks = elapsed_us * sysconf(_SC_CLK_TCK) / 2000000;
    for (char line[512], *at; fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0;) {
        unsigned long core = strtoul(line + 3, &at, 10);
        if (line[3] == ' ' || core >= CPU_SETSIZE)
            continue;
        for (int field = 0; field < IDLE_FIELD; field++)
            strtoull(at, &at, 10);
        uint32_t ticks = strtoull(at, &at, 10);
        ticks += strtoull(at, &at, 10); /* It was idle while something waited for the disk. */
        if (cores->has_idle_ticks && ticks - cores->idle_ticks[core] > half_ticks)
            CPU_SET(core, idle);
        cores->idle_ticks[core] = ticks;
    }
    fclose(file);
    cores->has_idle_ticks = true;
}

/* A core that other runs claim is better too, if they leave it idle. Runs that share a core all see
 * that, so each moves only by chance, or they would all move together. */
static void leave_shared_core(struct cores *cores, int from, cpu_set_t *idle) {
    int others[CPU_SETSIZE], count = list_others(cores, others);
    for (int i = 0; i < count; i++) {
        if (claim_if_free(cores, others[i])) {
            move_run(cores, from, others[i]);
            return;
        }
    }
    if (CPU_ISSET(from, idle) || nanoseconds() / 1000 % 2 == 0)
        return;
    for (int i = 0; i < count; i++) {
        if (CPU_ISSET(others[i], idle)) {
            CPU_CLR(others[i], idle);
            claim(cores, others[i]);
            move_run(cores, from, others[i]);
            return;
        }
    }
}

static void leave_shared_cores(struct cores *cores, int64_t elapsed_us) {
    cpu_set_t shared, idle;
    CPU_ZERO(&shared);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores->own) && other_claims(cores, core, 1) > 0)
            CPU_SET(core, &shared);
    if (CPU_COUNT(&shared) == 0) {
        cores->has_idle_ticks = false;
        return;
    }
    find_idle(cores, elapsed_us, &idle);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &shared))
            leave_shared_core(cores, core, &idle);
}

void cores_balance(struct cores *cores) {
    int64_t now_us = meter_now_us();
    if (now_us > cores->checked_us + STAY_US)
        cores_place_helper(cores, false);
    if (!cores->pinned || now_us < cores->due_us)
        return;
    leave_shared_cores(cores, now_us - cores->checked_us);
    /* Open MPI gives a rank the whole machine when it means every core that it sees. */
    fit_threads(cores, -1, -1);
    cores->checked_us = now_us;
    int64_t pause_us = MAX(PAUSE_MIN_US, PAUSE_FACTOR * (meter_now_us() - now_us));
    cores->due_us = now_us + MIN(pause_us, PAUSE_MAX_US);
}
