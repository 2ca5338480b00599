/* The error domain of the sandbox and the runner. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define SANDBOX_ERROR g_quark_from_static_string("souk-sandbox")

enum sandbox_error {
    SANDBOX_ERROR_MACHINE, /* This machine is at fault; another might do. */
    SANDBOX_ERROR_INPUT,   /* The job is at fault. */
};

/* Sets a SANDBOX_ERROR_MACHINE that ends with errno's reason. Returns false. */
bool sandbox_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
