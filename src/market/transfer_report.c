#include "market/transfer_report.h"

#include <glib.h>

/* An estimate beyond this says only that the transfer has all but stopped. */
enum { LEFT_S_MAX = 365 * 24 * 3600 };

static void bring_within_range(struct transfer_report *report) {
    report->total_bytes = MIN(report->total_bytes, TRANSFER_BYTES_MAX);
    report->done_bytes =
        MIN(report->done_bytes, report->total_bytes > 0 ? report->total_bytes : TRANSFER_BYTES_MAX);
    report->bytes_per_s = MIN(report->bytes_per_s, TRANSFER_BYTES_MAX);
}

void transfer_report_add(struct transfer_report *sum, const struct transfer_report *one) {
    bool total_known = one->total_bytes > 0 && (sum->tasks == 0 || sum->total_bytes > 0);
    sum->stage = one->stage;
    sum->tasks++;
    sum->done_bytes += one->done_bytes;
    sum->total_bytes = total_known ? sum->total_bytes + one->total_bytes : 0;
    sum->bytes_per_s += one->bytes_per_s;
    bring_within_range(sum);
}

uint64_t transfer_report_left_s(const struct transfer_report *report) {
    if (report->bytes_per_s == 0 || report->total_bytes <= report->done_bytes)
        return 0;
    uint64_t left_s = (report->total_bytes - report->done_bytes - 1) / report->bytes_per_s + 1;
    return left_s <= LEFT_S_MAX ? left_s : 0;
}

void transfer_report_wire(struct wire *wire, struct transfer_report *report) {
    unsigned stage = wire_open_choice(wire, report->stage, TRANSFER_STAGE_COUNT);
    report->stage = stage < TRANSFER_STAGE_COUNT ? stage : TRANSFER_NONE;
    wire_u32(wire, &report->tasks);
    wire_u64(wire, &report->done_bytes);
    wire_u64(wire, &report->total_bytes);
    wire_u64(wire, &report->bytes_per_s);
    bring_within_range(report);
}
