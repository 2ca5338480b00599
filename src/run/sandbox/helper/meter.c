#include "run/sandbox/helper/meter.h"

#include "run/sandbox/helper/proc_usage.h"
#include "util/units.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

enum {
    PAUSE_MIN_US = 10000,
    PAUSE_MAX_US = 1000000,
    /* About the fastest that a run takes memory or disk: checks come sooner near a limit. */
    GROWTH_BYTES_PER_US = 4000,
    /* Other runs may have taken the memory that this one's limit leaves it. */
    SHARED_MEMORY_MARGIN_BYTES = 50000 * GROWTH_BYTES_PER_US,
    USAGE_STEP_BYTES = 1 << 20,
    /* A shorter run has too few samples to be called starved. */
    STARVED_AFTER_US = 5000000,
    /* The pause after a check is at least this many times as long as the check took. */
    PROCESSES_PAUSE_FACTOR = 20,
    DISK_PAUSE_FACTOR = 10,
    /* At a worker's answer, the disk is measured if the task took this many times as long. */
    ANSWER_CHECK_FACTOR = 50,
    DISK_USAGE_STEP_ENTRIES = 2000,
    DISK_FULL_BYTES = 4 << 20,
};

#define DISK_FULL_DETAIL "the seller's disk is full"

int64_t meter_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

static bool disk_is_full(int folder) {
    struct statvfs disk;
    return fstatvfs(folder, &disk) == 0 && disk.f_bavail * disk.f_frsize < DISK_FULL_BYTES;
}

void meter_start(struct meter *meter, const struct run_spec *spec, bool confined, int run_folder,
                 struct run_report *report) {
    int64_t now_us = meter_now_us();
    *meter = (struct meter){
        .spec = spec,
        .limits = &spec->limits,
        .report = report,
        .confined = confined,
        .folder = run_folder,
        .began_on_full_disk = disk_is_full(run_folder),
        .born_us = now_us,
        .started_us = now_us,
        .sampled_us = now_us,
        .processes_due_us = now_us + PAUSE_MIN_US,
        .disk_due_us = now_us + PAUSE_MIN_US,
    };
}

void meter_start_task(struct meter *meter) {
    meter->idle = meter->began_on_full_disk = false;
    meter->started_us = meter->sampled_us = meter_now_us();
    meter->runnable_us = meter->wanted_cpu_us = meter->starved_us = 0;
    meter->earlier_cpu_us = -1;
    meter->stream_bytes = 0;
    if (meter->disk.depth == 0) /* It has counted the last task's inputs and outputs. */
        disk_usage_clear(&meter->disk);
    meter->report->result.peak_memory_bytes = meter->memory_bytes;
}

/* Reading /proc would cost more than a short task does. So what the worker's other processes use
 * in short tasks is counted with the next long one. */
void meter_finish_task(struct meter *meter, clockid_t clock, struct result *result) {
    struct timespec used = {0};
    clock_gettime(clock, &used);
    int64_t first_us =
        MAX(used.tv_sec * INT64_C(1000000) + used.tv_nsec / 1000, meter->first_cpu_us);
    int64_t all_us = meter->answered_cpu_us + first_us - meter->first_cpu_us;
    if (result->run_us >= PAUSE_MIN_US) {
        int64_t living_us = proc_usage_read_cpu(meter->confined, 0).used_us;
        all_us = MAX(all_us, living_us + meter->report->result.cpu_us);
    }
    result->cpu_us = all_us - meter->answered_cpu_us;
    meter->first_cpu_us = first_us;
    meter->answered_cpu_us = all_us;
    meter->idle = true;
    if (!result_succeeded(result) && disk_is_full(meter->folder)) {
        result->outcome = OUTCOME_SELLER_FAULT;
        result->code = 0;
        memcpy(result->detail, DISK_FULL_DETAIL, sizeof DISK_FULL_DETAIL);
    }
}

void meter_skip(struct meter *meter, int64_t frozen_us) {
    meter->started_us += frozen_us;
    meter->sampled_us += frozen_us;
}

static void fail_at_limit(struct meter *meter, enum outcome outcome, uint64_t limit_bytes) {
    char size[UNITS_TEXT_SIZE];
    report_fail(meter->report, outcome, "%s", units_format_size(limit_bytes, size));
}

static uint64_t disk_used(const struct meter *meter) {
    return meter->disk.bytes + meter->unlinked_bytes + meter->stream_bytes;
}

static void enforce_disk_limit(struct meter *meter) {
    if (MAX(disk_used(meter), meter->disk.largest_bytes) > meter->limits->disk_bytes)
        fail_at_limit(meter, OUTCOME_DISK_LIMIT,
                      meter->limits->disk_bytes - meter->spec->input_bytes);
    if (meter->disk.too_deep)
        report_fail(meter->report, OUTCOME_DISK_LIMIT, "folders nested %d deep",
                    DISK_USAGE_DEPTH_MAX);
}

void meter_count_output(struct meter *meter, uint64_t bytes) {
    meter->stream_bytes += bytes;
    if (meter->stream_bytes > meter->limits->output_bytes)
        fail_at_limit(meter, OUTCOME_OUTPUT_LIMIT, meter->limits->output_bytes);
    enforce_disk_limit(meter);
}

/* A run that has just started is checked often, so that a short one has a peak to report. */
static int64_t next_check(const struct meter *meter, uint64_t used, uint64_t limit,
                          int64_t began_us, int rest) {
    int64_t now_us = meter_now_us();
    int64_t safe_us = used < limit ? (int64_t)((limit - used) / GROWTH_BYTES_PER_US) : 0;
    int64_t pause_us = MIN(safe_us, (now_us - meter->born_us) / 2);
    pause_us = MAX(pause_us, MAX(PAUSE_MIN_US, rest * (now_us - began_us)));
    return now_us + MIN(pause_us, PAUSE_MAX_US);
}

/* A packet that finds the daemon too busy is dropped, and the next sample tries again. */
static void send_usage(struct meter *meter, uint64_t memory_bytes) {
    uint64_t sent = meter->sent_memory_bytes;
    bool has_changed =
        !meter->usage_sent || MAX(memory_bytes, sent) - MIN(memory_bytes, sent) >= USAGE_STEP_BYTES;
    struct run_notice packet = {.kind = NOTICE_USAGE, .memory_bytes = memory_bytes};
    if (meter->spec->wants_usage && has_changed && !report_failed(meter->report) &&
        send(STDIN_FILENO, &packet, sizeof packet, MSG_DONTWAIT | MSG_NOSIGNAL) > 0) {
        meter->usage_sent = true;
        meter->sent_memory_bytes = memory_bytes;
    }
}

/* Threads beyond the job's `cpus` wait for one another, which is not the seller's doing. */
static void sample_starvation(struct meter *meter, int64_t now_us) {
    struct proc_cpu_usage usage = proc_usage_read_cpu(meter->confined, MAX(meter->spec->cpus, 1));
    int64_t interval_us = now_us - meter->sampled_us;
    meter->sampled_us = now_us;
    int64_t used_us = usage.used_us + meter->report->result.cpu_us;
    if (meter->earlier_cpu_us < 0) {
        meter->earlier_cpu_us = used_us;
        return;
    }
    used_us -= meter->earlier_cpu_us;
    meter->runnable_us += usage.runnable > 0 ? interval_us : 0;
    meter->wanted_cpu_us += usage.runnable * interval_us;
    double missed =
        used_us < meter->wanted_cpu_us ? 1 - (double)used_us / (double)meter->wanted_cpu_us : 0;
    meter->starved_us = (int64_t)(missed * (double)meter->runnable_us);
}

void meter_check_processes(struct meter *meter) {
    const struct limits *limits = meter->limits;
    uint64_t *peak = &meter->report->result.peak_memory_bytes;
    int64_t began_us = meter_now_us();
    struct proc_usage usage = proc_usage_read(meter->confined, *peak);
    *peak = MAX(*peak, usage.memory_bytes);
    meter->memory_bytes = usage.memory_bytes;
    meter->unlinked_bytes = usage.unlinked_bytes;
    if (usage.threads > limits->processes)
        report_fail(meter->report, OUTCOME_PROCESS_LIMIT, "%" PRIu32 " processes and threads",
                    limits->processes);
    if (usage.memory_bytes > limits->memory_bytes)
        fail_at_limit(meter, OUTCOME_MEMORY_LIMIT, limits->memory_bytes);
    enforce_disk_limit(meter);
    send_usage(meter, usage.memory_bytes);
    if (limits->time_us > 0 && !meter->spec->normal_priority)
        sample_starvation(meter, began_us);
    uint64_t safe_bytes =
        MIN(limits->memory_bytes, usage.memory_bytes + SHARED_MEMORY_MARGIN_BYTES);
    meter->processes_due_us =
        next_check(meter, usage.memory_bytes, safe_bytes, began_us, PROCESSES_PAUSE_FACTOR);
}

static void check_disk(struct meter *meter) {
    int64_t began_us = meter_now_us();
    if (meter->disk.depth == 0)
        disk_usage_begin(&meter->disk, meter->folder);
    bool complete = disk_usage_continue(&meter->disk, DISK_USAGE_STEP_ENTRIES);
    enforce_disk_limit(meter);
    uint64_t limit = meter->limits->disk_bytes;
    meter->disk_due_us =
        next_check(meter, complete ? disk_used(meter) : limit, limit, began_us, DISK_PAUSE_FACTOR);
}

static int64_t deadline_us(const struct meter *meter) {
    int64_t limit_us = meter->limits->time_us;
    return limit_us > 0 && !meter->in_grace && !meter->idle && !meter->out_of_time
               ? meter->started_us + limit_us + meter->starved_us
               : INT64_MAX;
}

static void enforce_time_limit(struct meter *meter, int64_t now_us) {
    int64_t limit_us = meter->limits->time_us, elapsed_us = now_us - meter->started_us;
    if (now_us >= deadline_us(meter)) {
        meter->out_of_time = true;
    } else if (!meter->spec->may_starve && !meter->in_grace && !meter->idle &&
               elapsed_us >= MAX(limit_us, STARVED_AFTER_US) &&
               elapsed_us / SLOWDOWN_MAX > elapsed_us - meter->starved_us) {
        meter->report->starved = true;
        report_fail(meter->report, OUTCOME_SELLER_FAULT,
                    "other work on the seller left it too little processor time");
    }
}

int64_t meter_check(struct meter *meter) {
    int64_t now_us = meter_now_us();
    if (now_us >= MIN(meter->processes_due_us, deadline_us(meter)))
        meter_check_processes(meter);
    enforce_time_limit(meter, now_us);
    if (now_us >= meter->disk_due_us)
        check_disk(meter);
    return MIN(deadline_us(meter), MIN(meter->processes_due_us, meter->disk_due_us));
}

static int64_t own_cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * INT64_C(1000000) + used.tv_nsec / 1000;
}

void meter_check_answer(struct meter *meter, bool failed) {
    if (failed)
        meter_check_processes(meter);
    else if (meter_now_us() - meter->started_us < ANSWER_CHECK_FACTOR * meter->disk_check_us)
        return;
    int64_t began_us = own_cpu_us();
    disk_usage_begin(&meter->disk, meter->folder);
    disk_usage_continue(&meter->disk, UINT64_MAX);
    meter->disk_check_us = own_cpu_us() - began_us;
    enforce_disk_limit(meter);
}

void meter_finish(struct meter *meter, bool empty) {
    const struct result *result = &meter->report->result;
    meter->unlinked_bytes = 0;
    disk_usage_clear(&meter->disk);
    if (!empty)
        disk_usage_begin(&meter->disk, meter->folder);
    disk_usage_continue(&meter->disk, UINT64_MAX);
    meter->report->left_bytes = meter->disk.bytes;
    enforce_disk_limit(meter);
    if (result->outcome == OUTCOME_SIGNALLED && result->code == SIGXFSZ)
        fail_at_limit(meter, OUTCOME_DISK_LIMIT,
                      meter->limits->disk_bytes - meter->spec->input_bytes);
    if (!result_succeeded(result) && (meter->began_on_full_disk || disk_is_full(meter->folder)))
        report_fail(meter->report, OUTCOME_SELLER_FAULT, DISK_FULL_DETAIL);
    meter->report->result.cpu_us = MAX(result->cpu_us - meter->answered_cpu_us, 0);
}
