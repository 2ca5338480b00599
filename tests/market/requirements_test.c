#include "market/machine.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static bool meets(const struct machine *machine, struct requirement wanted, char *reason) {
    uint8_t buffer[REQUIREMENTS_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    wire_requirement(&wire, &wanted);
    return requirements_met(machine ? machine->vocabulary : NULL, machine, wire_so_far(&wire),
                            reason);
}

static void test_each_type_has_its_own_comparison(void **state) {
    (void)state;
    static const struct {
        const char *offered;
        struct requirement wanted;
        enum field_type type;
        bool met;
    } cases[] = {
        {"3.11", {"f", "3.9", false}, FIELD_VERSION, true},
        {"3.9", {"f", "3.11", false}, FIELD_VERSION, false},
        {"17", {"f", "17.0.0", false}, FIELD_VERSION, true},
        {"17", {"f", "17.0.1", false}, FIELD_VERSION, false},
        {"10", {"f", "9", false}, FIELD_COUNT, true},
        {"2.4", {"f", "2.5", false}, FIELD_NUMBER, false},
        {"libgsl.so.27", {"f", "gsl", false}, FIELD_LIBRARY, true},
        {"libgsl.so.27", {"f", "libgsl.so.27", false}, FIELD_LIBRARY, true},
        {"libgsl.so.27", {"f", "libgsl.so.2", false}, FIELD_LIBRARY, false},
        {"libgslcblas.so.0", {"f", "gsl", false}, FIELD_LIBRARY, false},
        {"libglib-2.0.so.0", {"f", "glib", false}, FIELD_LIBRARY, true},
        {"Lab1", {"f", "lab1", false}, FIELD_TEXT, true},
        {"lab1", {"f", "lab1", true}, FIELD_TEXT, false},
        {"lab2", {"f", "lab1", true}, FIELD_TEXT, true},
        {"x", {"unknown", "x", false}, FIELD_TEXT, false},
        {"x", {"unknown", "y", true}, FIELD_TEXT, false},
    };
    struct vocabulary *vocabulary = vocabulary_new();
    struct field *field = vocabulary_add_field(vocabulary, "f");
    struct machine *machine = machine_new(vocabulary);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        field->type = cases[i].type;
        machine_add(machine, field, cases[i].offered);
        char reason[REASON_SIZE];
        if (meets(machine, cases[i].wanted, reason) != cases[i].met)
            fail_msg("%s offered, %s wanted", cases[i].offered, cases[i].wanted.value);
    }
    machine_free(machine);
    vocabulary_free(vocabulary);
}

static void test_kinds_are_inferred_through_chains_and_cycles(void **state) {
    (void)state;
    struct vocabulary *vocabulary = vocabulary_new();
    struct term *low = vocabulary_add_term(vocabulary, "low");
    struct term *twin = vocabulary_add_term(vocabulary, "twin");
    struct term *middle = vocabulary_add_term(vocabulary, "middle");
    struct term *top = vocabulary_add_term(vocabulary, "top");
    term_add_kind(low, twin);
    term_add_kind(twin, middle);
    term_add_kind(middle, twin);
    term_add_kind(middle, top);
    vocabulary_infer(vocabulary);
    assert_true(term_is_a(low, top) && term_is_a(middle, twin) && term_is_a(twin, top));
    assert_false(term_is_a(top, low) || term_is_a(twin, low));
    assert_ptr_equal(vocabulary_term(vocabulary, "T-O_P"), top);
    vocabulary_free(vocabulary);
}

static void test_without_a_machine_only_empty_requirements_are_met(void **state) {
    (void)state;
    char reason[REASON_SIZE];
    assert_true(requirements_met(NULL, NULL, (struct bytes){0}, reason));
    assert_false(meets(NULL, (struct requirement){"arch", "aarch64", false}, reason));
    assert_string_equal(reason, "arch aarch64");
    assert_false(requirements_met(NULL, NULL, (struct bytes){(const uint8_t *)"\x7f", 1}, reason));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_type_has_its_own_comparison),
        cmocka_unit_test(test_kinds_are_inferred_through_chains_and_cycles),
        cmocka_unit_test(test_without_a_machine_only_empty_requirements_are_met),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
