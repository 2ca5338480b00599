#include "dht/dht.h"
#include "net/version_notice.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_a_profile_that_0_2_0_stored_is_read(void **state) {
    (void)state;
    static const char stored[] = "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk"
                                 "\0\0\0\0\0\0\0\0\0\0\xff\xff\xc0\0\2\7\x12\x52"
                                 "\3lab\5"
                                 "0.2.0"
                                 "\1\x10\2\1\1\x80\1\x09";
    struct profile profile = {0};
    struct wire wire = wire_reader((struct bytes){(const uint8_t *)stored, sizeof stored - 1});
    stored_profile_wire(&wire, &profile);
    assert_true(wire_complete(&wire));
    assert_int_equal(profile.contact.address.port, 4690);
    assert_string_equal(profile.name, "lab");
    assert_int_equal(profile.slots, 16);
    assert_true(profile.reachable && profile.keeps);
    assert_int_equal(profile.keep_room, 128);
    assert_int_equal(profile.instance, 9);
}

static void test_a_state_of_a_later_version_counts_as_online(void **state) {
    (void)state;
    static const uint8_t sent[] = {9, 0, 0, 99, 4, 0, 0, 0, 0, 0};
    struct profile profile = {.online = true};
    struct wire wire = wire_reader((struct bytes){sent, sizeof sent});
    profile_wire(&wire, &profile);
    assert_true(wire_complete(&wire));
    assert_string_equal(profile_state(&profile), "online");
    assert_int_equal(profile.slots, 4);
}

static void test_a_version_notice_has_one_layout_for_ever(void **state) {
    (void)state;
    static const uint8_t expected[90] = "\xff\1\3lab\3"
                                        "9.9";
    uint8_t buffer[VERSION_NOTICE_BYTES];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    version_notice_wire(&wire, &(struct profile){.name = "lab", .version = "9.9"}, &(bool){true});
    assert_true(bytes_equal(wire_so_far(&wire), (struct bytes){expected, sizeof expected}));
}

static void test_notices_are_few_and_never_outweigh_what_drew_them(void **state) {
    (void)state;
    enum { DATAGRAMS = 1000 };
    static const struct {
        const char *name;
        size_t message_bytes;
        int64_t gap_us;
        uint16_t ports;
        unsigned notices;
    } cases[] = {
        {"the shortest datagrams", 1, MINUTE_US, 1, DATAGRAMS / 3},
        {"notices", VERSION_NOTICE_BYTES, MINUTE_US, 1, DATAGRAMS},
        {"changing addresses", VERSION_NOTICE_BYTES - 1, MINUTE_US, 2, 0},
        {"a flood of one second", 1000, MILLISECOND_US, 1, 3},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct notice_allowance allowance = {0};
        unsigned notices = 0;
        for (int sent = 0; sent < DATAGRAMS; sent++) {
            struct address from = {.port = 1 + sent % cases[i].ports};
            notice_allowance_add(&allowance, &from, cases[i].message_bytes);
            notices += notice_allowance_take(&allowance, HOUR_US + sent * cases[i].gap_us);
        }
        if (notices != cases[i].notices ||
            notices * (ENVELOPE_BYTES + VERSION_NOTICE_BYTES) >
                DATAGRAMS * (ENVELOPE_BYTES + cases[i].message_bytes))
            fail_msg("%s drew %u notices", cases[i].name, notices);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_profile_that_0_2_0_stored_is_read),
        cmocka_unit_test(test_a_state_of_a_later_version_counts_as_online),
        cmocka_unit_test(test_a_version_notice_has_one_layout_for_ever),
        cmocka_unit_test(test_notices_are_few_and_never_outweigh_what_drew_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
