/* Sizes, durations and dates as users type and read them, in any letter case. An error quotes the
 * text and shows a good example; the caller prefixes the option's name. */
#pragma once

#include "util/error.h"

#include <stdint.h>

enum { UNITS_TEXT_SIZE = 32 };

/* "512M", "2 GiB", "1.5gb". Every multiple is of 1,024; a bare number is bytes. */
bool units_parse_size(const char *text, uint64_t *bytes, GError **error);
/* The nearest whole microsecond, for a duration that is not negative. With llround, every start of
 * `souk` would have to load the maths library. */
static inline int64_t units_round_us(double duration_us) {
    return ((int64_t)(2 * duration_us) + 1) / 2;
}
/* "90s", "1h30m", "1.5 hours", "250ms", "2d", "1:30:00". A bare number is seconds. */
bool units_parse_duration(const char *text, int64_t *duration_us, GError **error);
/* A date in a record, such as "2030-05-17 18:00" or "2030-05-17T16:00:00Z". It must read alike on
 * every machine, so it is UTC unless it has a zone. A day alone means the start of that day. */
bool units_parse_moment(const char *text, int64_t *wall_us, GError **error);
/* A duration from now, or a date in the future. The date is local time unless it has a zone, and a
 * day alone means the end of that day. */
bool units_parse_deadline(const char *text, int64_t now_wall_us, int64_t *wall_us, GError **error);
/* A duration ago, which needs its unit, or a date. That is local time unless it has a zone, and a
 * day alone means the start of that day. */
bool units_parse_past(const char *text, int64_t now_wall_us, int64_t *wall_us, GError **error);

/* Each returns `text`: "1.5 GiB"; "12ms", "1.25s" or "1h30m"; "2030-05-17T16:00:00Z". */
const char *units_format_size(uint64_t bytes, char text[static UNITS_TEXT_SIZE]);
const char *units_format_duration(int64_t duration_us, char text[static UNITS_TEXT_SIZE]);
const char *units_format_date(int64_t wall_us, char text[static UNITS_TEXT_SIZE]);
