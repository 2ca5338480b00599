#include "cli/phrase.h"

#include "home/home.h"
#include "util/units.h"

#include <time.h>

G_GNUC_PRINTF(1, 2) static struct phrase phrase_of(const char *format, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

struct phrase short_id(const char *id) {
    return phrase_of("%.*s", SHORT_ID_DIGITS, id);
}

struct phrase duration_phrase(const json_t *seconds) {
    struct phrase phrase = {""};
    if (json_is_number(seconds))
        units_format_duration((int64_t)(MAX(json_number_value(seconds), 0) * 1e6), phrase.text);
    return phrase;
}

struct phrase size_phrase(const json_t *bytes) {
    struct phrase phrase = {""};
    if (json_integer_value(bytes) > 0)
        units_format_size(json_integer_value(bytes), phrase.text);
    return phrase;
}

struct phrase time_phrase(const char *time) {
    g_autoptr(GDateTime) instant = g_date_time_new_from_iso8601(time, NULL);
    struct phrase phrase = {""};
    struct tm local;
    if (instant && localtime_r(&(time_t){g_date_time_to_unix(instant)}, &local))
        strftime(phrase.text, sizeof phrase.text, "%F %T", &local);
    return phrase;
}

struct phrase count_phrase(long long count, const char *noun) {
    return phrase_of("%lld %s%s", count, noun, count == 1 ? "" : "s");
}

const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool true_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

struct phrase peer_phrase(const json_t *peer) {
    const char *name = text_at(peer, "name");
    return *name ? phrase_of("%s", name) : short_id(text_at(peer, "id"));
}

struct phrase task_phrase(const json_t *task) {
    const char *name = text_at(task, "task");
    return *name ? phrase_of("%s", name) : number_phrase(integer_at(task, "task"));
}

struct phrase cost_phrase(const json_t *job) {
    long long bound = integer_at(job, "greatest_cost");
    long long cost = json_object_get(job, "cost") ? integer_at(job, "cost") : bound;
    struct phrase credits = count_phrase(cost, "credit");
    return cost == bound ? phrase_of("at most %s", credits.text)
                         : phrase_of("at most %s (%lld if temporaries have to be made again)",
                                     credits.text, bound);
}

char *list_text(const json_t *list, const char *separator) {
    g_auto(GStrv) texts = strv_from_json(list);
    return texts ? g_strjoinv(separator, texts) : g_strdup("");
}

char *words_text(const json_t *list) {
    static const char plain[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-+=.,:/@%{}";
    g_auto(GStrv) words = strv_from_json(list);
    for (char **word = words; word && *word; word++) {
        if (**word && !(*word)[strspn(*word, plain)])
            continue;
        g_autofree char *bare = *word;
        *word = g_shell_quote(bare);
    }
    return words ? g_strjoinv(" ", words) : g_strdup("");
}

struct phrase number_phrase(long long number) {
    return phrase_of("%lld", number);
}

const char *job_label(const json_t *job) {
    const char *label = *text_at(job, "name") ? text_at(job, "name") : text_at(job, "executable");
    return *label ? label : "workflow";
}

char *needs_text(const json_t *terms) {
    json_auto_t *needs = json_array();
    struct phrase ram = size_phrase(json_object_get(terms, "ram_bytes")),
                  storage = size_phrase(json_object_get(terms, "storage_bytes"));
    if (integer_at(terms, "cpus") > 1)
        json_array_append_new(needs, json_sprintf("%lld cpus", integer_at(terms, "cpus")));
    if (integer_at(terms, "gpus") > 0)
        json_array_append_new(needs,
                              json_string(count_phrase(integer_at(terms, "gpus"), "gpu").text));
    if (*ram.text)
        json_array_append_new(needs, json_sprintf("%s ram", ram.text));
    if (*storage.text)
        json_array_append_new(needs, json_sprintf("%s storage", storage.text));
    if (true_at(terms, "network"))
        json_array_append_new(needs, json_string("network"));
    json_array_extend(needs, json_object_get(terms, "requirements"));
    return list_text(needs, ", ");
}

const char *standby_state_text(const json_t *standby) {
    const char *state = text_at(standby, "state");
    return strcmp(state, "ready") == 0     ? "is ready"
           : strcmp(state, "copying") == 0 ? "is catching up"
           : strcmp(state, "sought") == 0  ? "has yet to answer"
                                           : "is away, full or unwilling";
}
