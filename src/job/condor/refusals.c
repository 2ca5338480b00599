#include "job/condor/refusals.h"

#include "job/text.h"

#include <fnmatch.h>
#include <string.h>

static const char *const supported[] = {
    "arguments",
    "batch_name",
    "environment",
    "executable",
    "initialdir",
    "initial_dir",
    "input",
    "jar_files",
    "java_vm_args",
    "max_retries",
    "request_cpus",
    "request_disk",
    "request_gpus",
    "request_memory",
    "requirements",
    "output",
    "error",
    "transfer_executable",
    "universe",
    "transfer_input_files",
    "transfer_output_files",
    "allowed_execute_duration",
    /* These are read or known to be harmless, and are spelled much like one of the above. */
    "transfer_input",
    "transfer_output",
    "transfer_error",
    "request_virtualmemory",
};

static const struct {
    const char *pattern;
    const char *harmless; /* The values, each between blanks, that change nothing. */
    const char *advice;
} unsupported[] = {
    {"getenv", " false no ", "name the variables that the job needs in environment"},
    {"should_transfer_files", " yes if_needed true ",
     "a task sees only what is sent to it, so list its files in transfer_input_files"},
    {"transfer_input", " true yes ", "standard input is always sent along"},
    {"transfer_output_remaps", " \"\" ", "rename the files after `souk fetch`"},
    {"output_d*", "", "use --deliver, or `souk fetch` into that folder"},
    {"preserve_relative_paths", " false no ", "use a JSON job, whose inputs keep their paths"},
    {"docker_*", "", "give --image a root file system archive"},
    {"container_*", "", "give --image a root file system archive"},
    {"+singularity*", "", "give --image a root file system archive"},
    {"+p*cmd", "", "run it from a wrapper script"},
    {"shell", "", "use executable and arguments"},
    {"on_exit_remove", " true ", "use max_retries"},
    {"retry_until", "", "use max_retries"},
    {"success_exit_code", " 0 ", "have a wrapper script exit with 0"},
    {"periodic_remove", " false ", "use allowed_execute_duration or --deadline"},
    {"allowed_job_duration", "", "use allowed_execute_duration or --deadline"},
    {"*checkpoint_*", "", "a task that is stopped starts again from its inputs"},
    {"hold", " false no ", "submit the job when it should start"},
    {"deferral_*", "", "submit the job when it should start"},
    {"cron_*", "", "submit the job when it should start"},
    {"noop_job*", " false ", "leave those tasks out of the queue statement"},
    {"machine_count", " 1 ", "a task runs on one machine"},
    {"concurrency_limits*", "", "submit fewer tasks at a time"},
    {"remote_initialdir", "", "a task starts in a folder of its own"},
    {"request_*", " 0 ", "use --require for what a seller declares"},
    {"require_gpus", "", "use --require for what a seller declares"},
    {"gpus_m*", "", "use --require for what a seller declares"},
    {"cuda_version", "", "use --require for what a seller declares"},
    {"use_oauth_services", "", "souk passes no credentials to sellers"},
    {"*x509userproxy", " false ", "souk passes no credentials to sellers"},
    {"*scitokens*", " false ", "souk passes no credentials to sellers"},
    {"transfer_plugins", "", "inputs are files or http(s) URLs"},
    {"grid_resource", "", "only the vanilla and java universes are"},
};

static bool is_referred_to(const struct macros *macros, const char *name) {
    g_autofree char *reference = g_strconcat("(", name, NULL);
    GHashTableIter next;
    void *macro;
    for (g_hash_table_iter_init(&next, macros->table); g_hash_table_iter_next(&next, NULL, &macro);)
        if (strcasestr(((struct macro *)macro)->value, reference))
            return true;
    return false;
}

/* The supported command that `name`, in lower case, is or nearly is. */
static struct suggestion nearest_command(const char *name) {
    struct suggestion meant = {.typed = name};
    for (size_t i = 0; i < G_N_ELEMENTS(supported); i++)
        suggestion_offer(&meant, supported[i]);
    return meant;
}

static bool is_misspelt(const struct suggestion *meant) {
    size_t length = strlen(meant->typed);
    return meant->best && meant->distance > 0 && meant->distance <= 1 + (length > 10) && length > 7;
}

bool refusals_may_apply(const char *given) {
    g_autofree char *name = g_ascii_strdown(given, -1);
    struct suggestion meant = nearest_command(name);
    for (size_t i = 0; i < G_N_ELEMENTS(unsupported); i++)
        if (fnmatch(unsupported[i].pattern, name, 0) == 0)
            return true;
    return is_misspelt(&meant);
}

/* Any name that is not a command is a macro of the user's. */
static bool check_command(const struct macros *macros, const struct macro *macro, GError **error) {
    g_autofree char *name = g_ascii_strdown(macro->name, -1);
    struct suggestion meant = nearest_command(name);
    bool is_supported = meant.best && meant.distance == 0;
    if (is_misspelt(&meant) && !is_referred_to(macros, name))
        return input_fail(error, "this is not a command; did you mean %s?", meant.best);
    for (size_t i = 0; i < G_N_ELEMENTS(unsupported); i++) {
        bool is_pattern = strchr(unsupported[i].pattern, '*');
        if (fnmatch(unsupported[i].pattern, name, 0) != 0 ||
            (is_pattern && (is_supported || is_referred_to(macros, name))))
            continue;
        g_autofree char *value = macros_expand(macros, macro->value, error);
        return value && (value_is_among(g_strstrip(value), unsupported[i].harmless) ||
                         input_fail(error, "this is not supported; %s", unsupported[i].advice));
    }
    return true;
}

bool refusals_check(const struct macros *macros, const GPtrArray *names, GError **error) {
    for (guint i = 0; i < names->len; i++)
        if (!check_command(macros, macros_find(macros, names->pdata[i]), error))
            return macros_blame(macros, names->pdata[i], error);
    return true;
}
