#include "files/meter.h"

#include "base/env.h"
#include "util/alarm.h"

#include <glib.h>

#define SAMPLE_GAP_US (500 * MILLISECOND_US)

/* The rate is the mean over at most this many samples. */
enum { SAMPLES_MAX = 12 };

struct meter_sample {
    int64_t taken_us;
    uint64_t done_bytes;
};

struct transfer_meter {
    struct alarm alarm;
    enum transfer_stage stage;
    meter_measure *measure;
    transfer_listener *report;
    void *owner;
    uint64_t count; /* Of samples so far. */
    /* The last sample before anything moved. The rate counts neither the files that were here
     * already, nor the time that the transfer waited behind others. */
    uint64_t first;
    struct meter_sample samples[SAMPLES_MAX];
};

static uint64_t rate_between(struct meter_sample from, struct meter_sample to) {
    if (to.done_bytes <= from.done_bytes) /* It has stalled, or has had to start again. */
        return 0;
    return (uint64_t)((double)(to.done_bytes - from.done_bytes) * SECOND_US /
                      (double)MAX(to.taken_us - from.taken_us, 1));
}

static void take_sample(void *owner) {
    struct transfer_meter *meter = owner;
    struct byte_progress progress = meter->measure(meter->owner);
    struct meter_sample latest = {g_get_monotonic_time(), progress.done_bytes};
    meter->samples[meter->count++ % SAMPLES_MAX] = latest;
    alarm_set(&meter->alarm, SAMPLE_GAP_US);
    if (meter->count == 1)
        return;
    if (meter->first == meter->count - 2 &&
        meter->samples[meter->first % SAMPLES_MAX].done_bytes == latest.done_bytes)
        meter->first++;
    size_t oldest = (meter->count - MIN(meter->count - meter->first, SAMPLES_MAX)) % SAMPLES_MAX;
    struct transfer_report report = {
        .stage = meter->stage,
        .done_bytes = progress.total_bytes > 0 ? MIN(progress.done_bytes, progress.total_bytes)
                                               : progress.done_bytes,
        .total_bytes = progress.total_bytes,
        .bytes_per_s = rate_between(meter->samples[oldest], latest),
    };
    meter->report(meter->owner, &report);
}

struct transfer_meter *meter_new(struct event_base *base, enum transfer_stage stage,
                                 meter_measure *measure, transfer_listener *report, void *owner) {
    struct transfer_meter *meter = g_new(struct transfer_meter, 1);
    *meter = (struct transfer_meter){
        .stage = stage, .measure = measure, .report = report, .owner = owner};
    alarm_init(&meter->alarm, base, take_sample, meter);
    alarm_set(&meter->alarm, SAMPLE_GAP_US);
    return meter;
}

void meter_free(struct transfer_meter *meter) {
    if (meter)
        alarm_clear(&meter->alarm);
    g_free(meter);
}

void meter_finish_and_free(struct transfer_meter *meter) {
    if (meter && meter->count > 1)
        meter->report(meter->owner, &(struct transfer_report){.stage = TRANSFER_NONE});
    meter_free(meter);
}
