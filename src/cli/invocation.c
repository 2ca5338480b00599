#include "cli/command.h"

#include "cli/print.h"
#include "cli/run_operand.h"
#include "util/text.h"

#include <getopt.h>
#include <unistd.h>

/* getopt_long's results: an operand, and the flags from FLAG_FIRST on. */
enum { OPERAND = 1, FLAG_FIRST = 256, FLAGS_MAX = 64 };

const struct flag common_flags[] = {
    VALUE("home", "DIR", "the peer's folder; else $SOUK_HOME, else ~/.local/state/souk"),
    SWITCH("help", "show this help"),
    {0},
};

struct flag_list {
    const struct flag *flags[FLAGS_MAX];
    struct option options[FLAGS_MAX + 1];
    int count;
};

static void list_flags(struct flag_list *list, const struct flag *flag) {
    for (; flag && flag->name; flag++, list->count++) {
        g_assert(list->count < FLAGS_MAX);
        list->flags[list->count] = flag;
        list->options[list->count] =
            (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                            FLAG_FIRST + list->count};
    }
}

static void take_flag(struct invocation *invocation, const struct flag *flag, const char *value) {
    GPtrArray *values = g_hash_table_lookup(invocation->flags, flag->name);
    if (!values) {
        values = g_ptr_array_new();
        g_hash_table_insert(invocation->flags, (char *)flag->name, values);
    } else if (!flag->repeats && flag->value && strcmp(values->pdata[0], value) != 0) {
        fail_usage(invocation, "--%s is given twice", flag->name);
    }
    g_ptr_array_add(values, (char *)value);
}

/* The flag that the user probably meant: `name` may be a misspelling of it, its first letter, or
 * what another tool calls it. */
static const char *flag_meant(const struct flag_list *list, const char *name) {
    static const char *const synonyms[][2] = {
        {"memory", "ram"},         {"mem", "ram"},
        {"disk", "storage"},       {"cores", "cpus"},
        {"timeout", "time-limit"}, {"walltime", "time-limit"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
        if (strcmp(name, synonyms[i][0]) == 0)
            name = synonyms[i][1];
    struct suggestion suggestion = {.typed = name};
    for (int i = 0; i < list->count; i++) {
        if (strlen(name) == 1 && *name == *list->flags[i]->name)
            return list->flags[i]->name;
        suggestion_offer(&suggestion, list->flags[i]->name);
    }
    return suggestion.best;
}

static void refuse_flag(struct invocation *invocation, const struct flag_list *list,
                        const char *argument) {
    const char *start = argument + strspn(argument, "-"), *command = invocation->command->name;
    g_autofree char *name = g_strndup(start, strcspn(start, "="));
    const char *meant = flag_meant(list, name);
    if (g_ascii_isdigit(*name))
        fail_usage(invocation, "`souk %s` takes no negative number, such as %s", command, argument);
    else if (meant)
        fail_usage(invocation, "`souk %s` has no option %s, but has --%s", command, argument,
                   meant);
    else if (invocation->operand_count >= 2 && strcmp(command, "config") == 0)
        fail_usage(invocation, "put `--` before a value that starts with a dash, as in `-- %s`",
                   argument);
    else
        fail_usage(invocation, "`souk %s` has no option %s", command, argument);
}

/* Returns the index of the first argument that is left for the job's program. */
static int take_flags(struct invocation *invocation, int count, char **arguments,
                      bool operand_is_program) {
    const struct command *command = invocation->command;
    struct flag_list list = {0};
    list_flags(&list, common_flags);
    for (size_t i = 0; i < G_N_ELEMENTS(command->flags); i++)
        list_flags(&list, command->flags[i]);
    const char *mode = operand_is_program ? "+:h" : "-:h";
    optind = 0;
    while (!invocation->error) {
        const char *argument = arguments[MAX(optind, 1)];
        int found = getopt_long(count, arguments, mode, list.options, NULL);
        if (found == -1 && operand_is_program && argument && strcmp(argument, "--") != 0 &&
            names_job_file(argument)) {
            int taken = optind - 1;
            return taken + take_flags(invocation, count - taken, arguments + taken, false);
        }
        if (found == -1)
            break;
        if (found == OPERAND)
            invocation->operands[invocation->operand_count++] = optarg;
        else if (found == 'h')
            take_flag(invocation, &(struct flag){.name = "help"}, "");
        else if (found == ':')
            fail_usage(invocation, "%s needs a value", argument);
        else if (found < FLAG_FIRST)
            refuse_flag(invocation, &list, argument);
        else
            take_flag(invocation, list.flags[found - FLAG_FIRST], optarg ? optarg : "");
    }
    return optind;
}

static void check_operands(struct invocation *invocation) {
    const struct command *command = invocation->command;
    /* Most often the id from a submission that failed. */
    if (invocation->operand_count > 0 && command->operands_max > 0 &&
        (!*invocation->operands[0] ||
         (command->operands_max == 2 && !g_strcmp0(invocation->operands[1], ""))))
        fail_usage(invocation, "an argument is empty; `souk %s` takes %s", command->name,
                   command->operands);
    else if (invocation->operand_count < command->operands_min)
        fail_usage(invocation, "`souk %s` takes %s", command->name, command->operands);
    else if (invocation->operand_count > command->operands_max)
        fail_usage(invocation, "did not expect '%s'%s", invocation->operands[command->operands_max],
                   command->program == PROGRAM_NONE ? "" : "; a command goes after `--`");
}

/* GLib takes a working folder that has been deleted for /, so `--input .` would send everything. */
static void check_working_folder(struct invocation *invocation) {
    g_autofree char *folder = getcwd(NULL, 0);
    if (!folder)
        fail_with(&invocation->error, SOUK_ERROR_FAILED,
                  "the working folder is gone; `cd` to one that exists");
}

bool invocation_parse(struct invocation *invocation, int count, char **arguments) {
    invocation->flags =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    invocation->operands = g_new0(char *, count + 1);
    int rest = take_flags(invocation, count, arguments,
                          invocation->command->program == PROGRAM_FROM_FIRST_OPERAND);
    if (invocation->command->program == PROGRAM_NONE)
        while (rest < count)
            invocation->operands[invocation->operand_count++] = arguments[rest++];
    else if (rest < count)
        invocation->program = arguments + rest;
    invocation->json = flag_value(invocation, "json") != NULL;
    const char *home = flag_value(invocation, "home");
    invocation->client.home = home_locate(home);
    if (home && !*home && !invocation->error)
        fail_usage(invocation, "--home needs a folder");
    if (!invocation->error && !flag_value(invocation, "help"))
        check_operands(invocation);
    if (!invocation->error && (invocation->command->takes_paths || (home && *home != '/')))
        check_working_folder(invocation);
    return !invocation->error;
}

json_t *ask(struct invocation *invocation, const char *method, const char *path) {
    return client_call(&invocation->client, method, NULL, &invocation->error, path,
                       invocation->operands[0] ? invocation->operands[0] : "last",
                       invocation->operands[0] ? invocation->operands[1] : NULL);
}

void invocation_clear(struct invocation *invocation) {
    g_clear_pointer(&invocation->flags, g_hash_table_unref);
    g_clear_pointer(&invocation->operands, g_free);
    g_clear_error(&invocation->error);
    g_clear_pointer(&invocation->client.home, g_free);
}

const GPtrArray *flag_values(const struct invocation *invocation, const char *name) {
    return g_hash_table_lookup(invocation->flags, name);
}

const char *flag_value(const struct invocation *invocation, const char *name) {
    const GPtrArray *values = flag_values(invocation, name);
    return values ? values->pdata[0] : NULL;
}

int fail_usage(struct invocation *invocation, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    invocation->error =
        g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_FAILED, format, arguments);
    va_end(arguments);
    return EXIT_USAGE;
}

int report(const struct invocation *invocation, json_t *answer, void (*print)(const json_t *)) {
    if (!answer)
        return EXIT_FAILURE;
    if (invocation->json)
        print_json(answer);
    else
        print(answer);
    json_decref(answer);
    return EXIT_SUCCESS;
}
