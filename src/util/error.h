/* The error domain of everything that reads what a user wrote. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define INPUT_ERROR g_quark_from_static_string("souk-input")

/* Sets `error`, whose message is made printable however odd the text it quotes. Returns false. */
bool input_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
