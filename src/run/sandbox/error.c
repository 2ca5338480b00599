#include "run/sandbox/error.h"

#include <errno.h>

bool sandbox_fail(GError **error, const char *format, ...) {
    const char *reason = g_strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error(error, SANDBOX_ERROR, SANDBOX_ERROR_MACHINE, "%s: %s", what, reason);
    return false;
}
