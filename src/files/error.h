/* Errors of the FILES_ERROR domain. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define FILES_ERROR files_error_quark()
GQuark files_error_quark(void);

enum files_error {
    FILES_ERROR_INVALID, /* The job's or a peer's data is at fault: trying again will not help. */
    FILES_ERROR_BROKEN,  /* The link closed, stalled or was refused, or the work was stopped. */
    FILES_ERROR_NO_ROOM, /* This peer's disk or quota is full. */
    FILES_ERROR_DISK,    /* Any other failure of this peer's own disk. */
    FILES_ERROR_LOST, /* Another task's temporary is to be had from no partner, nor the keeper. */
    FILES_ERROR_COUNT,
};

/* Both return false. They make the message safe to print, since it may quote names that other peers
 * chose. */
bool files_fail(GError **error, enum files_error code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* For this peer's own disk: adds errno's text, and tells a full disk from other faults. */
bool files_fail_on_disk(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
