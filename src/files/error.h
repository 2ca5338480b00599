/* Wording errors of the FILES_ERROR domain. Messages are made safe to print, since they quote names
 * that other peers chose. Both return false. */
#pragma once

#include "files/files.h"

bool files_fail(GError **error, enum files_error code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* For this peer's own disk: adds errno's text, and tells a full disk from other faults. */
bool files_fail_on_disk(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
