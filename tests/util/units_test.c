#include "tests/job/support.h"
#include "util/units.h"

#include <stdlib.h>

static void test_sizes(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {
        {"512M", 512 << 20}, {" 2 GiB ", 2ULL << 30}, {"1.5gb", 3 << 29}, {"100", 100}, {"0", 0},
        {"1e3", 1000},       {"3T", 3ULL << 40},      {".5k", 512}};
    uint64_t bytes;
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        if (!units_parse_size(good[i].text, &bytes, NULL) || bytes != good[i].bytes)
            fail_msg("%s", good[i].text);
    const char *bad[] = {"",    "M",       "-1G",  "1,5G", "0x10", "nan",
                         "inf", "2 GiB x", "1e99", "1Q",   "."};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        if (units_parse_size(bad[i], &bytes, NULL))
            fail_msg("'%s' was read as a size", bad[i]);
}

static void test_durations(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t ms;
    } good[] = {{"90", 90000},          {"90S", 90000},         {"1h30m", 5400000},
                {"1H 30 min", 5400000}, {"1.5 hours", 5400000}, {"250ms", 250},
                {"2d", 172800000},      {"1:30:05", 5405000},   {"0.25", 250}};
    int64_t duration_us;
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        if (!units_parse_duration(good[i].text, &duration_us, NULL) ||
            duration_us != good[i].ms * MILLISECOND_US)
            fail_msg("%s", good[i].text);
    const char *bad[] = {"", "1h30", "1:30", "-5s", "5 5", "1y", "1e30s", "2030-05-17", "1,5h"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        if (units_parse_duration(bad[i], &duration_us, NULL))
            fail_msg("'%s' was read as a duration", bad[i]);
}

static void test_deadlines(void **state) {
    (void)state;
    static const struct example good[] = {
        {"1h", "2030-03-17T18:46:40Z"},
        {"2030-05-17T16:00:00Z", "2030-05-17T16:00:00Z"},
        {"2030-05-17 18:00", "2030-05-17T16:00:00Z"},
        {"2030/5/7 8:00 utc", "2030-05-07T08:00:00Z"},
        {"2030-05-17t18:00:30.5+05:30", "2030-05-17T12:30:30Z"},
        {"2030-05-17", "2030-05-17T21:59:59Z"},
        {"7 May 2030 18:00", "2030-05-07T16:00:00Z"},
        {"07-JUN-2030", "2030-06-07T21:59:59Z"},
        {"June 7, 2030 18:00 UTC", "2030-06-07T18:00:00Z"},
        {"07.05.2030 18:00", "2030-05-07T16:00:00Z"},
        {"17/05/2030 18:00", "2030-05-17T16:00:00Z"},
        {"5/17/2030 18:00", "2030-05-17T16:00:00Z"},
    };
    int64_t wall_us;
    char text[UNITS_TEXT_SIZE];
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
        assert_true(units_parse_deadline(good[i].text, NOW_WALL_US, &wall_us, NULL));
        assert_string_equal(units_format_date(wall_us, text), good[i].expected);
    }
    static const struct example bad[] = {{"01/02/2031", "year first"},
                                         {"2031-02-30", "neither"},
                                         {"2020-01-01", "passed"},
                                         {"0", "passed"},
                                         {"\xff", "neither"}};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        GError *error = NULL;
        units_parse_deadline(bad[i].text, NOW_WALL_US, &wall_us, &error);
        assert_refused(bad[i].text, error, bad[i].expected);
    }
}

static void test_formats(void **state) {
    (void)state;
    char text[UNITS_TEXT_SIZE];
    assert_string_equal(units_format_size(0, text), "0 B");
    assert_string_equal(units_format_size(1023, text), "1023 B");
    assert_string_equal(units_format_size(3 << 29, text), "1.5 GiB");
    assert_string_equal(units_format_size(UINT64_MAX, text), "16 EiB");
    assert_string_equal(units_format_duration(0, text), "0s");
    assert_string_equal(units_format_duration(12000, text), "12ms");
    assert_string_equal(units_format_duration(999999, text), "1s");
    assert_string_equal(units_format_duration(1250000, text), "1.25s");
    assert_string_equal(units_format_duration(90 * MINUTE_US, text), "1h30m");
    assert_string_equal(units_format_duration(2 * DAY_US, text), "2d");
}

int main(void) {
    setenv("TZ", "EET-2", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes), cmocka_unit_test(test_durations),
        cmocka_unit_test(test_deadlines), cmocka_unit_test(test_formats)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
