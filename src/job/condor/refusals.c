#include "job/condor/refusals.h"

#include <string.h>

enum { REFUSALS_MAX = 100 };

struct refusal {
    unsigned line;
    GError *error;
};

struct refusals {
    const char *file;
    struct refusal list[REFUSALS_MAX]; /* In order of line. */
    size_t count;
    bool overflowed;
};

struct refusals *refusals_new(const char *file) {
    struct refusals *refusals = g_new0(struct refusals, 1);
    refusals->file = file;
    return refusals;
}

void refusals_free(struct refusals *refusals) {
    for (size_t i = 0; i < refusals->count; i++)
        g_error_free(refusals->list[i].error);
    g_free(refusals);
}

static void insert(struct refusals *refusals, unsigned line, const GError *error) {
    for (size_t i = 0; i < refusals->count; i++)
        if (strcmp(refusals->list[i].error->message, error->message) == 0)
            return;
    if (refusals->count == REFUSALS_MAX) {
        refusals->overflowed = true;
        return;
    }
    size_t place = refusals->count++;
    for (; place > 0 && refusals->list[place - 1].line > line; place--)
        refusals->list[place] = refusals->list[place - 1];
    refusals->list[place] = (struct refusal){line, g_error_copy(error)};
}

void refusals_add(struct refusals *refusals, unsigned line, const char *name, const char *format,
                  ...) {
    if (refusals->overflowed)
        return;
    g_autoptr(GString) text = g_string_new(refusals->file);
    if (line > 0)
        g_string_append_printf(text, ":%u", line);
    if (name)
        g_string_append_printf(text, ": %.100s", name);
    g_string_append(text, ": ");
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(text, format, arguments);
    va_end(arguments);
    g_autoptr(GError) error = NULL;
    input_fail(&error, "%s", text->str);
    insert(refusals, line, error);
}

bool refusals_check_spaces(struct refusals *refusals, unsigned line, const char *statement) {
    if (!strstr(statement, "\u00a0"))
        return true;
    refusals_add(refusals, line, NULL,
                 "this line has a no-break space, as text pasted from a web page may; type a plain "
                 "one in its place");
    return false;
}

bool refusals_any(const struct refusals *refusals) {
    return refusals->count > 0;
}

void refusals_report(const struct refusals *refusals, GError **error) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < refusals->count; i++)
        g_string_append_printf(text, "%s%s", i ? "\n" : "", refusals->list[i].error->message);
    if (refusals->overflowed)
        g_string_append_printf(text, "\nthere are more than these %d refusals", REFUSALS_MAX);
    g_set_error_literal(error, INPUT_ERROR, 1, text->str);
}
