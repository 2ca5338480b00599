#include "daemon/main/options.h"

#include "util/text.h"

static gboolean set_key(const char *flag, const char *text, void *owner, GError **error) {
    json_t *overrides = owner;
    const char *name = flag + strlen("--");
    bool negated = g_str_has_prefix(name, "no-");
    if (negated && text)
        return input_fail(error, "%s takes no value, but was given '%s'", flag, text);
    const struct config_key *key = config_key_named(negated ? name + strlen("no-") : name, error);
    const char *words[] = {text ? text : negated ? "no" : "yes", NULL};
    g_autoptr(json_t) value = key ? config_parse(key, words, error) : NULL;
    if (!value) {
        g_prefix_error(error, "--");
        return false;
    }
    json_t *earlier = json_object_get(overrides, key->name);
    if (json_is_array(earlier))
        return json_array_extend(earlier, value) == 0;
    return json_object_set(overrides, key->name, value) == 0;
}

static void add_key(GOptionGroup *group, GStringChunk *names, const struct config_key *key) {
    bool flag = key->type == CONFIG_FLAG;
    g_autofree char *negated = g_strconcat("no-", key->name, NULL);
    /* G_OPTION_FLAG_FILENAME passes the bytes on as they are, whatever the locale. With
     * G_OPTION_FLAG_NO_ARG, GLib would drop the value of --sell=no, and sell. */
    const GOptionEntry entries[] = {
        {key->name, 0, flag ? G_OPTION_FLAG_OPTIONAL_ARG : G_OPTION_FLAG_FILENAME,
         G_OPTION_ARG_CALLBACK, set_key, key->help, key->argument},
        {flag ? g_string_chunk_insert(names, negated) : NULL, 0,
         G_OPTION_FLAG_OPTIONAL_ARG | G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_CALLBACK, set_key, NULL,
         NULL},
        {0},
    };
    g_option_group_add_entries(group, entries);
}

static bool refuse_argument(const char *argument, const GOptionEntry *entries, GError **error) {
    if (*argument != '-')
        return input_fail(error, "did not expect '%s'", argument);
    const char *start = argument + strspn(argument, "-");
    g_autofree char *name = g_strndup(start, strcspn(start, "="));
    struct suggestion suggestion = {.typed = name};
    for (const struct config_key *key = config_keys; key->name; key++)
        suggestion_offer(&suggestion, key->name);
    for (; entries->long_name; entries++)
        if (!(entries->flags & G_OPTION_FLAG_HIDDEN))
            suggestion_offer(&suggestion, entries->long_name);
    return suggestion.best ? input_fail(error, "there is no option %s, but there is --%s", argument,
                                        suggestion.best)
                           : input_fail(error, "there is no option %s", argument);
}

bool options_parse(struct up_options *options, char **arguments, GError **error) {
    g_autofree char *home = NULL;
    *options = (struct up_options){.overrides = json_object()};
    const GOptionEntry entries[] = {
        {"home", 0, 0, G_OPTION_ARG_FILENAME, &home, "The peer's folder", "DIR"},
        {"foreground", 0, 0, G_OPTION_ARG_NONE, &options->foreground,
         "Stay attached, and log to standard error too", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &options->json, "Report in JSON", NULL},
        {"offline", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_STRING, &options->offline, NULL, NULL},
        {"version", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &options->version, NULL, NULL},
        {0},
    };
    g_autoptr(GStringChunk) names = g_string_chunk_new(256);
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    GOptionGroup *group = g_option_group_new("up", "", "", options->overrides, NULL);
    g_option_group_add_entries(group, entries);
    for (const struct config_key *key = config_keys; key->name; key++)
        add_key(group, names, key);
    g_option_context_set_main_group(context, group);
    g_option_context_set_ignore_unknown_options(context, true);
    g_option_context_set_summary(context,
                                 "Start this machine's peer, and return once it is ready.");
    g_option_context_set_description(
        context, "Flags last until the peer stops; `souk config set NAME VALUE` makes one last.\n"
                 "--no-NAME turns a switch off. Flags for lists can be repeated.");

    g_auto(GStrv) rest = g_strdupv(arguments);
    if (!g_option_context_parse_strv(context, &rest, error))
        return false;
    if (rest[0] && rest[1])
        return refuse_argument(rest[1], entries, error);
    if (home && !*home)
        return input_fail(error, "--home needs a folder");
    options->home = home_locate(home);
    return true;
}

void options_clear(struct up_options *options) {
    g_free(options->home);
    g_free(options->offline);
    json_decref(options->overrides);
}
