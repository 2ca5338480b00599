/* Whether somebody is using the machine: typing at a terminal, or running programs of their own.
 * What this process and its descendants do, which includes every run, never counts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed at first. */
struct activity {
    int64_t sampled_us;
    int64_t machine_cpu_us;
    int64_t others_cpu_us; /* Counted only while the machine is loaded, and otherwise -1. */
    int64_t typed_wall_s;
    bool was_loaded;
};

/* Call it every second or less often. `root` is put before "/proc" and "/dev". Returns whether
 * there was activity since the last call. */
bool activity_sample(struct activity *activity, const char *root, int64_t now_us);
/* How long ago any terminal last had input. */
int64_t activity_quiet_us(const struct activity *activity, int64_t wall_us);
