#include "base/wire.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define BYTES(literal)                                                                             \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

static void test_a_number_has_exactly_one_encoding(void **state) {
    (void)state;
    static const struct {
        const char *name;
        struct bytes encoded;
        bool valid;
        uint64_t value;
    } cases[] = {
        {"zero", BYTES("\x00"), true, 0},
        {"one byte", BYTES("\x7f"), true, 127},
        {"two bytes", BYTES("\x80\x01"), true, 128},
        {"largest", BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), true, UINT64_MAX},
        {"padded", BYTES("\x80\x00"), false, 0},
        {"cut short", BYTES("\x80"), false, 0},
        {"65 bits", BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"), false, 0},
        {"endless", BYTES("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"), false, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint64_t value = 1;
        struct wire reader = wire_reader(cases[i].encoded);
        wire_u64(&reader, &value);
        if (wire_complete(&reader) != cases[i].valid || value != cases[i].value)
            fail_msg("%s: read wrongly", cases[i].name);
        uint8_t buffer[10];
        struct wire writer = wire_writer(buffer, sizeof buffer);
        wire_u64(&writer, &value);
        if (bytes_equal(wire_so_far(&writer), cases[i].encoded) != cases[i].valid)
            fail_msg("%s: written wrongly", cases[i].name);
    }
}

static void test_text_that_could_steer_a_terminal_is_refused(void **state) {
    (void)state;
    static const struct {
        const char *name;
        struct bytes encoded;
        bool valid;
    } cases[] = {
        {"empty", BYTES("\x00"), true},
        {"accented", BYTES("\x03\xc3\xa9t"), true},
        {"escape", BYTES("\x02\x1b["), false},
        {"C1 control", BYTES("\x02\xc2\x9b"), false},
        {"NUL", BYTES("\x02t\x00"), false},
        {"half a character", BYTES("\x01\xc3"), false},
        {"longer than the field", BYTES("\x04tttt"), false},
        {"longer than the input", BYTES("\x03t"), false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char field[4];
        struct wire reader = wire_reader(cases[i].encoded);
        wire_text(&reader, field, sizeof field);
        if (wire_complete(&reader) != cases[i].valid || (!cases[i].valid && field[0] != '\0'))
            fail_msg("%s", cases[i].name);
    }
}

static void test_any_text_can_be_made_to_fit(void **state) {
    (void)state;
    char field[6];
    text_assign(field, sizeof field, "a\n\xff");
    assert_string_equal(field, "a??");
    text_assign(field, sizeof field, "tttt\xc3\xa9");
    assert_string_equal(field, "tttt");
}

static void test_failure_sticks(void **state) {
    (void)state;
    uint8_t buffer[4], byte = 7;
    struct id id = {0};
    struct wire writer = wire_writer(buffer, sizeof buffer);
    wire_id(&writer, &id);
    wire_u8(&writer, &byte);
    assert_false(wire_complete(&writer));
    assert_int_equal(writer.used, 0);
}

/* Two versions of one layout: the later adds a field to the section, and one to the end. */
struct sample {
    uint32_t inner, after;
    struct bytes added_inner;
    uint32_t added_last;
};

static void earlier_wire(struct wire *wire, struct sample *sample) {
    size_t section = wire_begin_section(wire);
    wire_u32(wire, &sample->inner);
    wire_end_section(wire, section);
    wire_u32(wire, &sample->after);
    wire_skip_rest(wire);
}

static void later_wire(struct wire *wire, struct sample *sample) {
    size_t section = wire_begin_section(wire);
    wire_u32(wire, &sample->inner);
    if (wire_has_more(wire))
        wire_bytes(wire, &sample->added_inner, 200);
    wire_end_section(wire, section);
    wire_u32(wire, &sample->after);
    if (wire_has_more(wire))
        wire_u32(wire, &sample->added_last);
    wire_skip_rest(wire);
}

static void test_two_versions_of_a_layout_read_each_other(void **state) {
    (void)state;
    static const uint8_t filler[200] = {1, [199] = 2}; /* The section's length takes two bytes. */
    void (*const layouts[])(struct wire *, struct sample *) = {earlier_wire, later_wire};
    for (size_t i = 0; i < 4; i++) {
        uint8_t buffer[256];
        struct sample sent = {300, 4, {filler, sizeof filler}, 5}, got = {0};
        struct wire writer = wire_writer(buffer, sizeof buffer);
        layouts[i / 2](&writer, &sent);
        assert_true(wire_complete(&writer));
        struct wire reader = wire_reader(wire_so_far(&writer));
        layouts[i % 2](&reader, &got);
        assert_true(wire_complete(&reader));
        assert_int_equal(got.inner, 300);
        assert_int_equal(got.after, 4);
        assert_int_equal(got.added_last, i == 3 ? 5 : 0);
        assert_true(bytes_equal(got.added_inner, i == 3 ? sent.added_inner : (struct bytes){0}));
    }
}

static void test_a_section_keeps_to_its_length(void **state) {
    (void)state;
    static const struct bytes broken[] = {BYTES("\x05\x01\x02"), BYTES("\x01\x80\x01\x02"),
                                          BYTES("\x00\x01\x02"), BYTES("\x01\x01")};
    for (size_t i = 0; i < G_N_ELEMENTS(broken); i++) {
        struct wire reader = wire_reader(broken[i]);
        earlier_wire(&reader, &(struct sample){0});
        if (wire_complete(&reader))
            fail_msg("case %zu was read", i);
    }
    uint8_t fields[128] = {0}, buffer[1 + sizeof fields];
    struct wire writer = wire_writer(buffer, sizeof buffer);
    size_t section = wire_begin_section(&writer);
    wire_raw(&writer, fields, sizeof fields);
    wire_end_section(&writer, section);
    assert_false(wire_complete(&writer));
}

static void test_an_unknown_choice_is_read_but_never_written(void **state) {
    (void)state;
    struct wire reader = wire_reader((struct bytes)BYTES("\x02\x80\x01"));
    assert_int_equal(wire_open_choice(&reader, 0, 3), 2);
    assert_int_equal(wire_open_choice(&reader, 0, 3), 3);
    assert_true(wire_complete(&reader));
    uint8_t buffer[4];
    struct wire writer = wire_writer(buffer, sizeof buffer);
    wire_open_choice(&writer, 3, 3);
    assert_false(wire_complete(&writer));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_number_has_exactly_one_encoding),
        cmocka_unit_test(test_text_that_could_steer_a_terminal_is_refused),
        cmocka_unit_test(test_any_text_can_be_made_to_fit),
        cmocka_unit_test(test_failure_sticks),
        cmocka_unit_test(test_two_versions_of_a_layout_read_each_other),
        cmocka_unit_test(test_a_section_keeps_to_its_length),
        cmocka_unit_test(test_an_unknown_choice_is_read_but_never_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
