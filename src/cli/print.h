/* What `souk` shows to people. Whatever passes through here stays text on a terminal, whoever
 * wrote it. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* A copy of `text` with '?' for bytes that are not UTF-8, and for controls and marks of direction.
 */
char *printable(const char *text);
char *printable_format(const char *format, va_list arguments) G_GNUC_PRINTF(1, 0);

/* One line on standard output. */
void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* "souk: " and one line on standard error. */
void print_note(const char *format, ...) G_GNUC_PRINTF(1, 2);
void print_json(const json_t *value);

/* Prints the items of a JSON array as they come, so that a long list needs little memory. */
void print_json_item(const json_t *item, size_t index);
void print_json_end(size_t count);
