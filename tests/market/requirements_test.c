#include "job/wait_text.h"
#include "market/machine.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static bool meets(const struct machine *machine, struct requirement wanted, char *reason) {
    uint8_t buffer[REQUIREMENTS_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    wire_requirement(&wire, &wanted);
    const struct vocabulary *vocabulary = machine ? machine->vocabulary : NULL;
    struct terms terms = {.requirements = wire_so_far(&wire)};
    size_t unmet = 0;
    bool met = requirements_met(vocabulary, machine, terms.requirements, &unmet);
    g_autofree char *words = lack_text(&(struct lack){LACK_REQUIREMENT, unmet}, &terms, vocabulary);
    g_strlcpy(reason, words, REASON_SIZE);
    return met;
}

static void test_each_type_has_its_own_comparison(void **state) {
    (void)state;
    static const struct {
        const char *offered;
        enum field_type type;
        struct requirement wanted;
        bool met;
    } cases[] = {
        {"3.11", FIELD_VERSION, {"f", "3.9", false}, true},
        {"3.9", FIELD_VERSION, {"f", "3.11", false}, false},
        {"17", FIELD_VERSION, {"f", "17.0.0", false}, true},
        {"17", FIELD_VERSION, {"f", "17.0.1", false}, false},
        {"10", FIELD_COUNT, {"f", "9", false}, true},
        {"2.4", FIELD_NUMBER, {"f", "2.5", false}, false},
        {"libgsl.so.27", FIELD_LIBRARY, {"f", "gsl", false}, true},
        {"libgsl.so.27", FIELD_LIBRARY, {"f", "libgsl.so.27", false}, true},
        {"libgsl.so.27", FIELD_LIBRARY, {"f", "libgsl.so.2", false}, false},
        {"libgslcblas.so.0", FIELD_LIBRARY, {"f", "gsl", false}, false},
        {"libglib-2.0.so.0", FIELD_LIBRARY, {"f", "glib", false}, true},
        {"Lab1", FIELD_TEXT, {"f", "lab1", false}, true},
        {"lab1", FIELD_TEXT, {"f", "lab1", true}, false},
        {"lab2", FIELD_TEXT, {"f", "lab1", true}, true},
        {"x", FIELD_TEXT, {"unknown", "x", false}, false},
        {"x", FIELD_TEXT, {"unknown", "y", true}, false},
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
    term_add_broader(low, twin);
    term_add_broader(twin, middle);
    term_add_broader(middle, twin);
    term_add_broader(middle, top);
    vocabulary_infer(vocabulary);
    assert_true(term_is_a(low, top) && term_is_a(middle, twin) && term_is_a(twin, top));
    assert_false(term_is_a(top, low) || term_is_a(twin, low));
    assert_ptr_equal(vocabulary_term(vocabulary, "T-O_P"), top);
    vocabulary_free(vocabulary);
}

static void test_without_a_machine_only_empty_requirements_are_met(void **state) {
    (void)state;
    char reason[REASON_SIZE];
    assert_true(requirements_met(NULL, NULL, (struct bytes){0}, &(size_t){0}));
    assert_false(meets(NULL, (struct requirement){"arch", "aarch64", false}, reason));
    assert_string_equal(reason, "arch aarch64");
    assert_false(
        requirements_met(NULL, NULL, (struct bytes){(const uint8_t *)"\x7f", 1}, &(size_t){0}));
}

static void test_an_unknown_feature_asks_for_a_newer_souk(void **state) {
    (void)state;
    char reason[REASON_SIZE];
    assert_false(meets(NULL, (struct requirement){REQUIREMENT_FEATURE, "teleport", false}, reason));
    assert_string_equal(reason, "a newer souk, with the feature teleport");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_type_has_its_own_comparison),
        cmocka_unit_test(test_kinds_are_inferred_through_chains_and_cycles),
        cmocka_unit_test(test_without_a_machine_only_empty_requirements_are_met),
        cmocka_unit_test(test_an_unknown_feature_asks_for_a_newer_souk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
