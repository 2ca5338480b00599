#include "files/meter.h"

#include <event2/event.h>
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A transfer that begins with 500 bytes in hand, stands still for three samples, and then moves. */
struct scripted_transfer {
    unsigned samples, reports;
    int64_t sampled_us[4];
    struct transfer_report last;
};

enum { HELD_BYTES = 500, MOVED_BYTES = 1000000 };

static struct byte_progress measure(void *owner) {
    struct scripted_transfer *transfer = owner;
    transfer->sampled_us[transfer->samples++] = g_get_monotonic_time();
    return (struct byte_progress){HELD_BYTES + (transfer->samples > 3 ? MOVED_BYTES : 0), 0};
}

static void on_report(void *owner, const struct transfer_report *report) {
    struct scripted_transfer *transfer = owner;
    transfer->reports++;
    transfer->last = *report;
}

static struct transfer_meter *meter_for(struct event_base *base, struct scripted_transfer *transfer,
                                        unsigned samples) {
    struct transfer_meter *meter =
        meter_new(base, TRANSFER_INPUTS_TO_SELLER, measure, on_report, transfer);
    while (transfer->samples < samples)
        event_base_loop(base, EVLOOP_ONCE);
    return meter;
}

static void test_a_short_transfer_has_no_report(void **state) {
    struct scripted_transfer transfer = {0};
    meter_finish_and_free(meter_for(*state, &transfer, 1));
    assert_int_equal(transfer.reports, 0);
}

static void test_the_rate_counts_from_when_bytes_begin_to_move(void **state) {
    struct scripted_transfer transfer = {0};
    struct transfer_meter *meter = meter_for(*state, &transfer, 4);
    assert_int_equal(transfer.last.done_bytes, HELD_BYTES + MOVED_BYTES);
    uint64_t rate =
        (uint64_t)MOVED_BYTES * G_USEC_PER_SEC / (transfer.sampled_us[3] - transfer.sampled_us[2]);
    assert_in_range(transfer.last.bytes_per_s, rate * 2 / 3, rate * 3 / 2);
    meter_finish_and_free(meter);
    assert_int_equal(transfer.reports, 4);
    assert_int_equal(transfer.last.stage, TRANSFER_NONE);
}

static int set_up(void **state) {
    *state = event_base_new();
    return 0;
}

static int tear_down(void **state) {
    event_base_free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_short_transfer_has_no_report),
        cmocka_unit_test(test_the_rate_counts_from_when_bytes_begin_to_move),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
