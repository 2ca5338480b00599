/* The run time that a seller remembers having given to each buyer. */
#include "seller/shares.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void add(struct buyer_shares *shares, uint8_t buyer, int64_t seconds, int64_t now_us) {
    shares_add(shares, &(struct public_key){{buyer}}, seconds * SECOND_US, now_us);
}

static float seconds_of(const struct buyer_shares *shares, uint8_t buyer, int64_t now_us) {
    return (float)shares_seconds(shares, &(struct public_key){{buyer}}, now_us);
}

static void test_a_share_adds_up_and_halves_in_ten_minutes(void **state) {
    (void)state;
    struct buyer_shares shares = {0};
    add(&shares, 1, 80, 0);
    add(&shares, 1, 20, 10 * MINUTE_US);
    assert_float_equal(seconds_of(&shares, 1, 20 * MINUTE_US), 30, 1e-3);
    assert_float_equal(seconds_of(&shares, 2, 20 * MINUTE_US), 0, 1e-3);
    shares_clear(&shares);
}

static void test_a_ninth_buyer_replaces_the_smallest_share(void **state) {
    (void)state;
    static const int64_t given[] = {50, 40, 30, 5, 60, 70, 80, 90, 1};
    static const float remembered[] = {50, 40, 30, 0, 60, 70, 80, 90, 1};
    struct buyer_shares shares = {0};
    for (uint8_t buyer = 0; buyer < 9; buyer++)
        add(&shares, buyer, given[buyer], 0);
    for (uint8_t buyer = 0; buyer < 9; buyer++)
        assert_float_equal(seconds_of(&shares, buyer, 0), remembered[buyer], 1e-3);
    shares_clear(&shares);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_share_adds_up_and_halves_in_ten_minutes),
        cmocka_unit_test(test_a_ninth_buyer_replaces_the_smallest_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
