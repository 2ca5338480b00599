#include "job/field.h"

#include "market/requirements.h"
#include "util/text.h"
#include "util/units.h"

#include <math.h>

enum { CHOICES_SHOWN_MAX = 24 };

char *scalar_to_text(const json_t *json) {
    if (json_is_integer(json))
        return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(json));
    if (json_is_boolean(json))
        return g_strdup(json_is_true(json) ? "true" : "false");
    if (!json_is_real(json))
        return bytes_from_json(json);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    double value = json_real_value(json);
    if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.15g", value), NULL) != value)
        g_ascii_dtostr(text, sizeof text, value);
    return g_strconcat(text, strpbrk(text, ".e") ? "" : ".0", NULL);
}

static void offer_aliases(struct suggestion *suggestion, const char *name,
                          const GPtrArray *aliases) {
    suggestion_offer(suggestion, name);
    for (guint i = 0; i < aliases->len; i++)
        suggestion_offer(suggestion, aliases->pdata[i]);
}

const struct field *field_find(const struct vocabulary *vocabulary, const char *name,
                               GError **error) {
    const struct field *found = vocabulary_field(vocabulary, name);
    if (found)
        return found;
    struct suggestion suggestion = {.typed = name};
    for (guint i = 0; i < vocabulary->fields->len; i++) {
        const struct field *field = vocabulary->fields->pdata[i];
        if (!field->assigned)
            offer_aliases(&suggestion, field->name, field->aliases);
    }
    if (suggestion.best)
        input_fail(error, "'%.60s' is not a field; did you mean %s?", name,
                   vocabulary_field(vocabulary, suggestion.best)->name);
    else
        input_fail(error,
                   "'%.60s' is not a field; `souk schema` lists them, and a Turtle file adds more",
                   name);
    return NULL;
}

const struct field *field_split(const struct vocabulary *vocabulary, const char *text,
                                const char **value, bool *negated, GError **error) {
    size_t length = strcspn(text, "=<>!");
    *negated = g_str_has_prefix(text + length, "!=");
    if (!text[length]) {
        const struct field *flag = vocabulary_field(vocabulary, text);
        const struct field *require = vocabulary_field(vocabulary, "require");
        /* A share may have the name of a job's other flags, such as `worker`. */
        bool is_flag =
            flag && flag->type == FIELD_FLAG && (flag->of_machine || flag->group == require->group);
        *value = is_flag ? "true" : text;
        return is_flag ? flag : require;
    }
    g_autofree char *name = g_strndup(text, length);
    const struct field *field = field_find(vocabulary, name, error);
    if (!field)
        return NULL;
    const char *sign = text + length;
    bool has_order = field_has_order(field);
    /* Such a field is met by any value from the one named upwards, so "below" is its negation. */
    bool below = has_order && field->of_machine && *sign == '<' && sign[1] != '=';
    *negated |= below;
    if (*sign != '=' && !below &&
        !(has_order ? g_str_has_prefix(sign, ">=") : *negated && field->of_machine)) {
        input_fail(error, "'%.60s' cannot be compared that way; write %s=VALUE%s", text,
                   field->name, has_order ? ", which means at least VALUE" : "");
        return NULL;
    }
    *value = sign + 1 + (sign[1] == '=');
    *value += strspn(*value, " ");
    return field;
}

const char *field_word(const struct field *field) {
    bool is_word =
        field->type == FIELD_COUNT && field->fallback && g_ascii_isalpha(*field->fallback);
    return is_word ? field->fallback : NULL;
}

bool field_allows(const struct field *field, const struct term *term) {
    return term_is_a(term, field->range) && !term_is_a(field->range, term);
}

static json_t *read_term(const struct vocabulary *vocabulary, const struct field *field,
                         const char *text, GError **error) {
    const struct term *found = vocabulary_term(vocabulary, text);
    if (found && field_allows(field, found))
        return json_string(found->name);
    struct suggestion suggestion = {.typed = text};
    g_autoptr(GString) choices = g_string_new(NULL);
    for (guint i = 0, count = 0; i < vocabulary->terms->len; i++) {
        const struct term *term = vocabulary->terms->pdata[i];
        if (!field_allows(field, term))
            continue;
        offer_aliases(&suggestion, term->name, term->aliases);
        if (count <= CHOICES_SHOWN_MAX)
            g_string_append_printf(choices, "%s%s", count ? ", " : "",
                                   count < CHOICES_SHOWN_MAX ? term->name : "...");
        count++;
    }
    if (suggestion.best)
        input_fail(error, "'%.60s' is not known; did you mean %s?", text,
                   vocabulary_term(vocabulary, suggestion.best)->name);
    else
        input_fail(error, "'%.60s' is not known; choose from %s", text, choices->str);
    return NULL;
}

static json_t *read_flag(const char *text, GError **error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(text, words[i]) == 0)
            return json_boolean(i % 2);
    input_fail(error, "'%.60s' is neither true nor false", text);
    return NULL;
}

static bool read_plain_number(const struct field *field, const char *text, double *number,
                              GError **error) {
    char *end;
    *number = g_ascii_strtod(text, &end);
    bool whole = field->type == FIELD_COUNT;
    const char *unit = end + strspn(end, " ");
    if (end != text && fabs(*number) < 0x1p62 && (!whole || *number == floor(*number)) &&
        (!*unit || (field->unit && g_ascii_strcasecmp(unit, field->unit) == 0)))
        return true;
    return input_fail(error, "'%.60s' is not a %snumber%s%s%s%s", text, whole ? "whole " : "",
                      field->unit ? " of " : "", field->unit ? field->unit : "",
                      field_word(field) ? ", or " : "", field_word(field) ? field_word(field) : "");
}

static bool read_amount(const struct field *field, const char *text, double *amount,
                        GError **error) {
    uint64_t bytes = 0;
    int64_t duration_us = 0;
    bool read;
    if (field->type == FIELD_SIZE) {
        read = units_parse_size(text, &bytes, error);
        *amount = (double)bytes;
    } else if (field->type == FIELD_DURATION) {
        read = units_parse_duration(text, &duration_us, error);
        *amount = (double)duration_us / G_USEC_PER_SEC;
    } else {
        read = read_plain_number(field, text, amount, error);
    }
    return read;
}

static json_t *read_quantity(const struct field *field, const char *text, GError **error) {
    double amount;
    if (!read_amount(field, text, &amount, error))
        return NULL;
    if (amount >= field->minimum && amount <= field->maximum)
        return amount == floor(amount) ? json_integer((json_int_t)amount) : json_real(amount);
    bool low = amount < field->minimum;
    double bound = low ? field->minimum : field->maximum;
    char shown[UNITS_TEXT_SIZE];
    if (field->type == FIELD_SIZE)
        units_format_size((uint64_t)bound, shown);
    else if (field->type == FIELD_DURATION)
        units_format_duration(units_round_us(bound * G_USEC_PER_SEC), shown);
    else
        g_ascii_formatd(shown, sizeof shown, "%.15g", bound);
    input_fail(error, "%.60s is too %s; the %s is %s%s", text, low ? "little" : "much",
               low ? "least" : "most", shown,
               low && field->type == FIELD_SIZE ? " (a number without a unit is bytes)" : "");
    return NULL;
}

static bool is_web_url(const char *text) {
    g_autofree char *scheme = NULL, *host = NULL;
    return g_uri_split_network(text, G_URI_FLAGS_ENCODED, &scheme, &host, NULL, NULL) && *host &&
           (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0);
}

static json_t *read_text(const struct field *field, const char *text, GError **error) {
    size_t length = strlen(text);
    bool printable = g_utf8_validate(text, -1, NULL);
    for (const char *next = text; printable && *next; next = g_utf8_next_char(next))
        printable = !g_unichar_iscntrl(g_utf8_get_char(next));
    if (!printable || length == 0)
        input_fail(error, "'%.60s' is not one line of UTF-8 text", text);
    else if (field->of_machine && length >= sizeof((struct requirement){0}.value))
        input_fail(error, "'%.60s...' is too long; the most is %zu bytes", text,
                   sizeof((struct requirement){0}.value) - 1);
    else if (field->type == FIELD_VERSION &&
             (!g_ascii_isdigit(*text) || text[strspn(text, "0123456789.")]))
        input_fail(error, "'%.60s' is not a version; write numbers and dots, such as 3.11", text);
    else if (field->type == FIELD_URL && !is_web_url(text))
        input_fail(error, "'%.200s' is not an http or https URL", text);
    else
        return json_string(text);
    return NULL;
}

json_t *field_read(const struct vocabulary *vocabulary, const struct field *field, const char *text,
                   GError **error) {
    switch (field->type) {
    case FIELD_FLAG:
        return read_flag(text, error);
    case FIELD_COUNT:
        if (field_word(field) && g_ascii_strcasecmp(text, field_word(field)) == 0)
            return json_string(field_word(field));
        return read_quantity(field, text, error);
    case FIELD_NUMBER:
    case FIELD_SIZE:
    case FIELD_DURATION:
        return read_quantity(field, text, error);
    case FIELD_TERM:
        return read_term(vocabulary, field, text, error);
    case FIELD_PATH:
        return bytes_to_json(text);
    default:
        return read_text(field, text, error);
    }
}
