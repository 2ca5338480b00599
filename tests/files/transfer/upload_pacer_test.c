#include "files/transfer/upload_pacer.h"

#include "files/transfer/frame.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { CHUNK = 1 << 20, STEP_US = 20000 };
static const struct upload_class FIRST = {0}, EXTRA = {.spare_only = true},
                                 SELLER = {.limited = true};

/* Sends all that it may for a time, but at most a hundred chunks a step. */
static uint64_t send_for(struct upload_pacer *pacer, struct upload_class class, uint64_t limit,
                         int64_t *now_us, int64_t duration_us) {
    uint64_t sent = 0;
    for (int64_t end_us = *now_us + duration_us; *now_us < end_us; *now_us += STEP_US) {
        for (size_t i = 0, size;
             i < 100 && (size = upload_pacer_allows(pacer, class, CHUNK, limit, *now_us)) > 0;
             i++) {
            upload_pacer_note_sent(pacer, class, size, limit, *now_us);
            sent += size;
        }
    }
    return sent;
}

static void test_other_sellers_get_the_limit_and_no_more(void **state) {
    (void)state;
    static const uint64_t limits[] = {20000, 1000000, 100000000};
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        struct upload_pacer pacer = {0};
        int64_t now_us = HOUR_US;
        assert_in_range(send_for(&pacer, SELLER, limits[i], &now_us, MINUTE_US), 60 * limits[i],
                        62 * limits[i]);
        assert_int_equal(upload_pacer_allows(&pacer, FIRST, CHUNK, limits[i], now_us), CHUNK);
    }
}

static void test_an_extra_seat_gets_a_trickle_while_a_first_seat_is_served(void **state) {
    (void)state;
    struct upload_pacer pacer = {.first_links = 1};
    int64_t now_us = HOUR_US;
    assert_int_equal(upload_pacer_allows(&pacer, EXTRA, CHUNK, UINT64_MAX, now_us), CHUNK);
    upload_pacer_note_sent(&pacer, FIRST, CHUNK, UINT64_MAX, now_us);
    assert_in_range(send_for(&pacer, EXTRA, UINT64_MAX, &now_us, SECOND_US), PART_BYTES,
                    10 * PART_BYTES);

    /* A first seat that is done, or that has stalled, holds it up no longer. */
    struct upload_pacer done = pacer;
    done.first_links = 0;
    assert_int_equal(upload_pacer_allows(&done, EXTRA, CHUNK, UINT64_MAX, now_us), CHUNK);
    assert_int_equal(upload_pacer_allows(&pacer, EXTRA, CHUNK, UINT64_MAX, now_us + 5 * SECOND_US),
                     CHUNK);
}

static void test_a_prefetch_waits_only_for_first_seats_on_other_links(void **state) {
    (void)state;
    struct upload_pacer pacer = {0};
    struct upload_class prefetch = {.spare_only = true, .link = 1};
    upload_pacer_note_sent(&pacer, (struct upload_class){.link = 1}, CHUNK, UINT64_MAX, HOUR_US);
    assert_int_equal(upload_pacer_allows(&pacer, prefetch, CHUNK, UINT64_MAX, HOUR_US), CHUNK);
    for (uint64_t link = 2; link > 0; link--) {
        upload_pacer_note_sent(&pacer, (struct upload_class){.link = link}, CHUNK, UINT64_MAX,
                               HOUR_US);
        assert_int_equal(upload_pacer_allows(&pacer, prefetch, CHUNK, UINT64_MAX, HOUR_US),
                         PART_BYTES);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_other_sellers_get_the_limit_and_no_more),
        cmocka_unit_test(test_an_extra_seat_gets_a_trickle_while_a_first_seat_is_served),
        cmocka_unit_test(test_a_prefetch_waits_only_for_first_seats_on_other_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
