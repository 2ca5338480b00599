/* Enforces a run's limits. When one is passed, this sets the report's outcome, and the supervisor
 * then kills the run. For the time limit it only sets `out_of_time`. */
#pragma once

#include "run/sandbox/helper/disk_usage.h"
#include "run/sandbox/protocol.h"

struct meter {
    const struct run_spec *spec;
    const struct limits *limits;
    struct run_report *report;
    bool confined;
    bool began_on_full_disk; /* Room may have been made since, too late for the run. */
    int folder;
    int64_t born_us;    /* When the command started. */
    int64_t started_us; /* The same, or when a worker's task did; later by any frozen time. */
    int64_t processes_due_us, disk_due_us;
    int64_t disk_check_us; /* The processor time that meter_check_answer last took. */
    uint64_t stream_bytes, unlinked_bytes, memory_bytes;
    struct disk_usage disk;
    bool usage_sent, out_of_time;
    bool in_grace; /* Set by the supervisor. The time limit no longer applies. */
    bool idle;     /* Likewise, for a worker without a task. */
    uint64_t sent_memory_bytes;
    /* Estimated from samples: how long the run has wanted a core, that time multiplied by the cores
     * wanted, and how much of the first it has spent waiting. */
    int64_t sampled_us, runnable_us, wanted_cpu_us, starved_us;
    int64_t earlier_cpu_us; /* What a worker had used before its task; -1 until the next sample. */
    /* A worker's processor time as of its last answer: of its first process, and of all. */
    int64_t first_cpu_us, answered_cpu_us;
};

int64_t meter_now_us(void);
void meter_start(struct meter *meter, const struct run_spec *spec, bool confined, int run_folder,
                 struct run_report *report);

/* For a worker's tasks after the first: starts the limits of time and output anew. */
void meter_start_task(struct meter *meter);
/* Before a worker's answer is reported, so that a limit fails the task that has passed it. Unless
 * the task has `failed`, it checks only if that costs little beside the task. */
void meter_check_answer(struct meter *meter, bool failed);
/* At a worker's answer, which `result` has. Adds the task's processor time, and blames a failure on
 * a full disk. `clock` is that of the worker's first process. */
void meter_finish_task(struct meter *meter, clockid_t clock, struct result *result);

/* Leaves time in which the run was frozen out of its run time and its limit. */
void meter_skip(struct meter *meter, int64_t frozen_us);
void meter_count_output(struct meter *meter, uint64_t bytes);
/* Makes the checks that are due. Returns when to call again. */
int64_t meter_check(struct meter *meter);
/* Checks memory and processes at once. Call it when the command has failed, since the kernel may
 * have refused it either. */
void meter_check_processes(struct meter *meter);
/* Once every process is gone. `empty`: the run's folders are known to hold nothing. */
void meter_finish(struct meter *meter, bool empty);
