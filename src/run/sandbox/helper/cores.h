/* The cores that a run is pinned to.
 *
 * Every run on the machine, whichever seller it belongs to, claims its cores with locks on one
 * folder of /sys. So sellers need no shared file, and the kernel drops the claims of a run that
 * dies. Runs share a core only while there are too few. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define CORES_FOLDER "/sys/devices/system/cpu"

/* The file that a confined run reads as the list of online cores. Python's os.cpu_count, C++'s
 * hardware_concurrency and MPI go by that, and not by the mask. */
struct online_cores {
    int file;
    cpu_set_t listed;
};

/* It serves all of a helper's runs, and starts as zeros. */
struct cores {
    bool pinned;
    bool helper_stays; /* The helper itself is pinned, to its last run's cores. */
    cpu_set_t allowed, own, stayed_on;
    int claims;                  /* The open folder, from the first pinned run on. */
    struct online_cores *online; /* NULL unless it is confined. */
    int64_t checked_us, due_us;
    bool has_idle_ticks;
    uint32_t idle_ticks[CPU_SETSIZE]; /* Of each core, at `checked_us`. */
};

/* Claims `count` of the cores that this process may use, or all if there are fewer. With 0, the run
 * is not pinned. A confined run, which has `online`, also finds only its own cores there. */
void cores_take(struct cores *cores, uint32_t count, struct online_cores *online);
/* A helper that `stays` is pinned to its run's cores, also between runs, until a run has lasted a
 * while. So where short runs follow each other, it takes no time from another slot while its own
 * core is idle. Call it after cores_take. */
void cores_place_helper(struct cores *cores, bool stays);
/* Pins the calling process, which the helper has started. */
void cores_enter(const struct cores *cores);
/* Moves the run off a core that it shares, if a better one has become free, and brings back threads
 * that have left the run's cores. Call it often. */
void cores_balance(struct cores *cores);
/* For a worker that is frozen for lack of tasks. The first drops its claims. The second claims as
 * many cores again, and moves it to those. */
void cores_vacate(struct cores *cores);
void cores_reclaim(struct cores *cores);
void cores_release(struct cores *cores);
