#include "util/error.h"

#include <errno.h>

bool input_fail(GError **error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *message = g_utf8_make_valid(raw, -1);
    for (char *next = message; *next; next++)
        if (g_ascii_iscntrl(*next))
            *next = '?';
    g_set_error_literal(error, INPUT_ERROR, 1, message);
    return false;
}

bool system_fail(GError **error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error_literal(error, SYSTEM_ERROR, 1, message);
    return false;
}

bool errno_fail(GError **error, const char *format, ...) {
    const char *reason = g_strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *action = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return system_fail(error, "%s: %s", action, reason);
}
