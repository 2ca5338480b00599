#include "cli/print.h"
#include "cli/sink.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static char *through_sink(bool terminal, const char *bytes, size_t size, size_t step) {
    char *text;
    size_t text_size;
    struct sink sink = {.file = open_memstream(&text, &text_size), .terminal = terminal};
    for (size_t i = 0; i < size; i += step)
        assert_true(sink_write(&sink, bytes + i, MIN(step, size - i), NULL));
    assert_int_equal(sink.taken, size);
    fclose(sink.file);
    return text;
}

static void test_a_terminal_gets_text_and_colours_only(void **state) {
    (void)state;
    static const struct {
        const char *name, *given, *shown;
    } cases[] = {
        {"text", "a\tb\r\nné 中\b", "a\tb\r\nné 中\b"},
        {"colours", "\033[1;38:5:9mx\033[m\033[2K", "\033[1;38:5:9mx\033[m\033[2K"},
        {"cursor", "a\033[2Ab\033[?1049hc", "abc"},
        {"question to the terminal", "\033[6n\033[>4;2m\005", "?"},
        {"clipboard", "\033]52;c;eA==\007", "52;c;eA==?"},
        {"eight-bit introducer", "\xc2\x9bH\x9bH", "?H?H"},
        {"cut character", "\xe4\xb8\nx", "?\nx"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (size_t step = 1; step < 100; step *= 7) {
            size_t size = strlen(cases[i].given);
            g_autofree char *shown = through_sink(true, cases[i].given, size, step);
            g_autofree char *piped = through_sink(false, cases[i].given, size, step);
            if (strcmp(shown, cases[i].shown) != 0 || strcmp(piped, cases[i].given) != 0)
                fail_msg("%s, %zu bytes at a time", cases[i].name, step);
        }
    }
}

static void test_no_bytes_get_another_sequence_through(void **state) {
    (void)state;
    static const char alphabet[] = "\033\033[[]P;1?mKHa\n\007\xc2\x9b\xe4\xb8";
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GRegex) allowed =
        g_regex_new("^([^\\p{Cc}]|\\n|\\e\\[[0-9;:]*[mK])*$", G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    for (int round = 0; round < 2000; round++) {
        char given[64];
        for (size_t i = 0; i < sizeof given; i++)
            given[i] = alphabet[g_rand_int_range(random, 0, sizeof alphabet)];
        g_autofree char *shown = through_sink(true, given, sizeof given, 5);
        if (!g_utf8_validate(shown, -1, NULL) || !g_regex_match(allowed, shown, 0, NULL))
            fail_msg("round %d", round);
    }
}

static void test_names_stay_on_their_line(void **state) {
    (void)state;
    g_autofree char *safe = printable("né\n\033[2J\xe2\x80\x8f\xff\xc2\x9b.");
    assert_string_equal(safe, "né??[2J???.");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_terminal_gets_text_and_colours_only),
        cmocka_unit_test(test_no_bytes_get_another_sequence_through),
        cmocka_unit_test(test_names_stay_on_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
