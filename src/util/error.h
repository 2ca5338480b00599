/* The two kinds of error that most code needs: what a user wrote is wrong, or this machine failed.
 * Each function sets `error` and returns false. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define INPUT_ERROR g_quark_from_static_string("souk-input")
#define SYSTEM_ERROR g_quark_from_static_string("souk-system")

/* An INPUT_ERROR. Its message may quote any bytes, so it is made printable. */
bool input_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* A SYSTEM_ERROR. */
bool system_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The same, with ": " and the text for errno after the message. */
bool errno_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
