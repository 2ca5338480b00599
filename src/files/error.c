#include "files/error.h"

#include "market/result.h"

#include <errno.h>

enum { MESSAGE_SIZE = 1024 };

GQuark files_error_quark(void) {
    return g_quark_from_static_string("souk-files");
}

bool files_fail(GError **error, enum files_error code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char message[MESSAGE_SIZE];
    text_assign(message, sizeof message, raw);
    g_set_error_literal(error, FILES_ERROR, code, message);
    return false;
}

bool files_fail_on_disk(GError **error, const char *format, ...) {
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *action = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    bool full = cause == ENOSPC || cause == EDQUOT;
    return files_fail(error, full ? FILES_ERROR_NO_ROOM : FILES_ERROR_DISK, "%s: %s", action,
                      g_strerror(cause));
}
