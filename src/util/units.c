#include "util/units.h"

#include "base/env.h"

#include <math.h>
#include <stdio.h>

#define KIB 1024.0
#define SIZE_BYTES_MAX 0x1p62
#define DURATION_US_MAX (100 * 365 * DAY_US)

struct unit {
    const char *spellings; /* Each between blanks. */
    double scale;
};

static const struct unit size_units[] = {
    {"  b byte bytes ", 1},
    {" k kb ki kib ", 0x1p10},
    {" m mb mi mib ", 0x1p20},
    {" g gb gi gib ", 0x1p30},
    {" t tb ti tib ", 0x1p40},
    {" p pb pi pib ", 0x1p50},
    {NULL, 0},
};

static const struct unit time_units[] = {
    {" us ", 1},
    {" ms msec ", MILLISECOND_US},
    {"  s sec secs second seconds ", SECOND_US},
    {" m min mins minute minutes ", MINUTE_US},
    {" h hr hrs hour hours ", HOUR_US},
    {" d day days ", DAY_US},
    {" w week weeks ", 7 * DAY_US},
    {NULL, 0},
};

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t");
}

/* Reads one number and the unit after it, and moves `*text` past them. */
static bool take_quantity(const char **text, const struct unit *units, double *value,
                          bool *has_unit) {
    const char *number = skip_blanks(*text);
    char *end;
    double amount = g_ascii_strtod(number, &end);
    if (end == number || !strchr("0123456789.", *number) ||
        strspn(number, "0123456789.eE+-") < (size_t)(end - number))
        return false;
    const char *word = skip_blanks(end);
    char spelling[16] = " ";
    size_t length = 0;
    for (; g_ascii_isalpha(word[length]) && length < sizeof spelling - 3; length++)
        spelling[1 + length] = g_ascii_tolower(word[length]);
    spelling[1 + length] = ' ';
    while (units->spellings && !strstr(units->spellings, spelling))
        units++;
    *value = amount * units->scale;
    *has_unit = length > 0;
    *text = skip_blanks(word + length);
    return units->spellings != NULL;
}

bool units_parse_size(const char *text, uint64_t *bytes, GError **error) {
    const char *rest = text;
    double value;
    bool has_unit;
    if (!take_quantity(&rest, size_units, &value, &has_unit) || *rest)
        return input_fail(error, "'%.60s' is not a size; write one such as 512M or 1.5 GiB", text);
    if (value > SIZE_BYTES_MAX)
        return input_fail(error, "'%.60s' is too large; a size is at most 4096 PiB", text);
    *bytes = (uint64_t)ceil(value);
    return true;
}

/* Only H:MM:SS, since "1:30" means minutes to some programs and hours to others. */
static bool read_clock_duration(const char *text, double *total_us) {
    if (!g_regex_match_simple("^\\s*\\d+:[0-5]\\d:[0-5]\\d\\s*$", text, G_REGEX_RAW, 0))
        return false;
    g_auto(GStrv) parts = g_strsplit(text, ":", 3);
    *total_us = 0;
    for (size_t i = 0; i < 3; i++)
        *total_us = *total_us * 60 + g_ascii_strtod(parts[i], NULL) * SECOND_US;
    return true;
}

static bool read_duration(const char *text, double *total_us) {
    if (strchr(text, ':'))
        return read_clock_duration(text, total_us);
    *total_us = 0;
    bool first = true;
    do {
        double part_us;
        bool has_unit;
        /* "1h30" is refused: its writer hardly meant 30 seconds. */
        if (!take_quantity(&text, time_units, &part_us, &has_unit) ||
            (!has_unit && (!first || *text)))
            return false;
        *total_us += part_us;
        first = false;
    } while (*text);
    return true;
}

bool units_parse_duration(const char *text, int64_t *duration_us, GError **error) {
    double total_us;
    if (!read_duration(text, &total_us))
        return input_fail(error, "'%.60s' is not a duration; write one such as 90s, 1h30m or 2d",
                          text);
    if (total_us > (double)DURATION_US_MAX)
        return input_fail(error, "'%.60s' is too long; a duration is at most 100 years", text);
    *duration_us = units_round_us(total_us);
    return true;
}

static void *compile_date_pattern(void *unused) {
    (void)unused;
    return g_regex_new("^\\s*(\\d{4})[-/.](\\d\\d?)[-/.](\\d\\d?)"
                       "(?:(?:T|\\s+)(\\d\\d?):(\\d\\d)(:\\d\\d(?:\\.\\d+)?)?)?"
                       "\\s*(?:(Z|UTC|GMT)|([-+]\\d\\d(?::?\\d\\d)?))?\\s*$",
                       G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
}

/* Respells a date as GLib reads it, with `time` if it has none. NULL if it is not a date. */
static char *iso_spelling(const char *text, const char *time) {
    static GOnce pattern = G_ONCE_INIT;
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(g_once(&pattern, compile_date_pattern, NULL), text, 0, &match))
        return NULL;
    enum { YEAR = 1, MONTH, DAY, HOUR, MINUTE, SECOND, UTC, OFFSET, PART_COUNT };
    g_auto(GStrv) found = g_match_info_fetch_all(match);
    const char *parts[PART_COUNT];
    int numbers[PART_COUNT];
    for (size_t i = 0, count = g_strv_length(found); i < PART_COUNT; i++) {
        parts[i] = i < count ? found[i] : "";
        numbers[i] = (int)g_ascii_strtoll(parts[i], NULL, 10);
    }
    const char *zone = *parts[UTC] ? "Z" : parts[OFFSET];
    if (!*parts[HOUR])
        return g_strdup_printf("%s-%02d-%02dT%s%s", parts[YEAR], numbers[MONTH], numbers[DAY], time,
                               zone);
    return g_strdup_printf("%s-%02d-%02dT%02d:%s%s%s", parts[YEAR], numbers[MONTH], numbers[DAY],
                           numbers[HOUR], parts[MINUTE], *parts[SECOND] ? parts[SECOND] : ":00",
                           zone);
}

/* Moves a date's year to the front. NULL if it is no such date, or could be either of two. */
static char *year_first_spelling(const char *text) {
    static const char *const forms[] = {" %d %b %Y", " %d-%b-%Y", " %b %d, %Y", " %b %d %Y",
                                        " %d.%m.%Y", " %d/%m/%Y", " %m/%d/%Y"};
    g_autofree char *spelling = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        struct tm day = {0};
        const char *rest = strptime(text, forms[i], &day);
        if (!rest)
            continue;
        g_autofree char *other = g_steal_pointer(&spelling);
        spelling =
            g_strdup_printf("%d-%d-%d%s", day.tm_year + 1900, day.tm_mon + 1, day.tm_mday, rest);
        if (other && !g_str_equal(other, spelling))
            return NULL;
    }
    return g_steal_pointer(&spelling);
}

static bool parse_date(const char *text, const char *usual_time, GTimeZone *usual_zone,
                       int64_t *wall_us, GError **error) {
    g_autofree char *iso = iso_spelling(text, usual_time);
    g_autofree char *turned = iso ? NULL : year_first_spelling(text);
    if (turned)
        iso = iso_spelling(turned, usual_time);
    g_autoptr(GDateTime) date = iso ? g_date_time_new_from_iso8601(iso, usual_zone) : NULL;
    if (!date)
        return input_fail(error, "'%.60s' is not a date; write the year first: 2030-05-17 18:00",
                          text);
    *wall_us = g_date_time_to_unix(date) * SECOND_US + g_date_time_get_microsecond(date);
    return true;
}

static bool parse_local_date(const char *text, int64_t *wall_us, GError **error) {
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    return parse_date(text, "23:59:59", local, wall_us, error);
}

bool units_parse_moment(const char *text, int64_t *wall_us, GError **error) {
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    return parse_date(text, "00:00:00", utc, wall_us, error);
}

bool units_parse_deadline(const char *text, int64_t now_wall_us, int64_t *wall_us, GError **error) {
    int64_t duration_us = 0;
    if (units_parse_duration(text, &duration_us, NULL))
        *wall_us = now_wall_us + duration_us;
    else if (!parse_local_date(text, wall_us, NULL))
        return input_fail(error,
                          "'%.60s' is neither a duration nor a date; write one such as 1h30m or, "
                          "with the year first, 2030-05-17 18:00",
                          text);
    if (*wall_us <= now_wall_us)
        return input_fail(error, "'%.60s' has already passed; give a later time", text);
    return true;
}

bool units_parse_past(const char *text, int64_t now_wall_us, int64_t *wall_us, GError **error) {
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    int64_t duration_us = 0;
    /* A bare number would be meant as a year, and 18:00 as a time of day. */
    if (text[strspn(text, "0123456789.: ")] && units_parse_duration(text, &duration_us, NULL))
        *wall_us = now_wall_us - duration_us;
    else if (!parse_date(text, "00:00:00", local, wall_us, NULL))
        return input_fail(error,
                          "'%.60s' is neither a date nor a time ago; write one such as 7d or, with "
                          "the year first, 2030-05-17",
                          text);
    return true;
}

const char *units_format_duration(int64_t duration_us, char text[static UNITS_TEXT_SIZE]) {
    if (duration_us < MINUTE_US) {
        bool in_ms = duration_us > 0 && duration_us < SECOND_US - 500;
        g_ascii_formatd(text, UNITS_TEXT_SIZE, "%.3g",
                        (double)MAX(duration_us, 0) / (in_ms ? MILLISECOND_US : SECOND_US));
        g_strlcat(text, in_ms ? "ms" : "s", UNITS_TEXT_SIZE);
        return text;
    }
    int64_t seconds = duration_us / SECOND_US;
    const int parts[] = {(int)(seconds / 86400), (int)(seconds / 3600 % 24),
                         (int)(seconds / 60 % 60), (int)(seconds % 60)};
    size_t first = parts[0] ? 0 : parts[1] ? 1 : 2;
    int length = snprintf(text, UNITS_TEXT_SIZE, "%d%c", parts[first], "dhms"[first]);
    if (parts[first + 1])
        snprintf(text + length, UNITS_TEXT_SIZE - length, "%d%c", parts[first + 1],
                 "dhms"[first + 1]);
    return text;
}

const char *units_format_date(int64_t wall_us, char text[static UNITS_TEXT_SIZE]) {
    time_t seconds = wall_us / SECOND_US;
    struct tm parts;
    strftime(text, UNITS_TEXT_SIZE, "%FT%TZ", gmtime_r(&seconds, &parts));
    return text;
}
