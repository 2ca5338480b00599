#include "cli/print.h"

#include "cli/progress_line.h"

#include <stdio.h>

/* Escaping all but ASCII keeps a peer's text from steering the terminal. */
#define JSON_STYLE (JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

char *printable(const char *text) {
    GString *safe = g_string_new(NULL);
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        bool valid = g_unichar_validate(character);
        const char *next = valid ? g_utf8_next_char(text) : text + 1;
        if (valid && g_unichar_isprint(character))
            g_string_append_len(safe, text, next - text);
        else
            g_string_append_c(safe, '?');
        text = next;
    }
    return g_string_free(safe, false);
}

char *printable_format(const char *format, va_list arguments) {
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    const char *rest = text;
    while (g_ascii_isprint(*rest))
        rest++;
    return *rest ? printable(text) : g_steal_pointer(&text);
}

void print_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = printable_format(format, arguments);
    va_end(arguments);
    puts(line);
}

void print_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = printable_format(format, arguments);
    va_end(arguments);
    progress_line_erase();
    fflush(stdout);
    fprintf(stderr, "souk: %s\n", line);
    progress_line_set_covered(false);
}

void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_STYLE | JSON_INDENT(2));
    putchar('\n');
}

void print_json_item(const json_t *item, size_t index) {
    fputs(index == 0 ? "[\n  " : ",\n  ", stdout);
    json_dumpf(item, stdout, JSON_STYLE);
}

void print_json_end(size_t count) {
    puts(count == 0 ? "[]" : "\n]");
}
