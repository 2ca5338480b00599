/* The peer's log, through GLib: g_warning for trouble, g_message for events, g_info for detail. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum { LOG_BYTES_MAX = 4 << 20, LOG_FAULTS_PER_MINUTE = 5 };

/* From now on lines go to the file `path` and, with `echo`, to standard error. A full log is
 * renamed to end in ".1", replacing the one before. GLib has one handler, so a process has one log.
 */
void log_open(const char *path, bool echo);
void log_set_verbose(bool verbose);
/* Makes standard output and error part of the log, for what libraries print. */
void log_capture_streams(void);

/* As g_warning, for trouble that can repeat very often. Each `format`, which must be a literal,
 * gets LOG_FAULTS_PER_MINUTE lines, and its next line says how many were left out. */
void log_fault(const char *format, ...) G_GNUC_PRINTF(1, 2);
