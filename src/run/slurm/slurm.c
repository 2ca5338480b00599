#include "run/slurm/slurm.h"

#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})

/* A user's shell may set filters, such as SQUEUE_STATES, that would hide jobs from squeue or
 * scancel. */
static char **unfiltered_environment(void) {
    char **environment = g_get_environ();
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (g_regex_match_simple("^(SQUEUE|SCANCEL|SINFO)_|^SBATCH_(WAIT|ARRAY_INX)$", *name,
                                 G_REGEX_RAW, 0))
            environment = g_environ_unsetenv(environment, *name);
    return environment;
}

/* Returns what the command printed. `words` come after `options`, and so win over them. */
static char *call(const char *program, char *const *options, const char **words, GError **error) {
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, program);
    if (options)
        g_strv_builder_addv(builder, (const char **)options);
    g_strv_builder_addv(builder, words);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_auto(GStrv) environment = unfiltered_environment();
    g_autofree char *out = NULL, *complaint = NULL;
    g_autoptr(GError) cause = NULL;
    int status;
    if (!g_spawn_sync(NULL, argv, environment, G_SPAWN_SEARCH_PATH, NULL, NULL, &out, &complaint,
                      &status, &cause))
        system_fail(error, "%s; Slurm's commands must be on the PATH", cause->message);
    else if (status == 0)
        return g_steal_pointer(&out);
    else
        system_fail(error, "%s%s%s", g_str_has_prefix(complaint, program) ? "" : program,
                    g_str_has_prefix(complaint, program) ? "" : " failed: ",
                    g_strdelimit(g_strstrip(complaint), "\n", ' '));
    return NULL;
}

static bool succeeds(const char *program, char *const *options, const char **words,
                     GError **error) {
    g_autofree char *out = call(program, options, words, error);
    return out != NULL;
}

static char **lines_from(const char *program, const char **words, GError **error) {
    g_autofree char *out = call(program, NULL, words, error);
    return out ? g_strsplit(out, "\n", -1) : NULL;
}

/* "[[days-]hours:]minutes:seconds"; 0 for "infinite". */
static uint32_t minutes_of(const char *text) {
    static const uint32_t minutes_in[] = {0, 1, 60, 24 * 60};
    g_auto(GStrv) parts = g_strsplit_set(text, "-:", G_N_ELEMENTS(minutes_in));
    uint32_t count = g_strv_length(parts), minutes = 0;
    for (uint32_t i = 0; i < count; i++)
        minutes += (uint32_t)strtoul(parts[i], NULL, 10) * minutes_in[count - 1 - i];
    return minutes;
}

static void add_node(struct slurm_partition *partition, const char *cpus_text, const char *mib,
                     const char *time_limit) {
    uint32_t cpus = (uint32_t)strtoul(cpus_text, NULL, 10);
    uint64_t ram_bytes = g_ascii_strtoull(mib, NULL, 10) << 20;
    partition->nodes++;
    partition->cpus += cpus;
    partition->ram_bytes += ram_bytes;
    partition->node_cpus = MAX(partition->node_cpus, cpus);
    partition->node_ram_bytes = MAX(partition->node_ram_bytes, ram_bytes);
    partition->minutes_max = minutes_of(time_limit);
}

bool slurm_describe(const char *name, struct slurm_partition *partition, GError **error) {
    *partition = (struct slurm_partition){0};
    g_auto(GStrv) lines = lines_from(
        "sinfo", WORDS("--noheader", "--all", "--Node", "--format=%P %c %m %l %N"), error);
    if (!lines)
        return false;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", -1);
        if (g_strv_length(fields) < 4)
            continue;
        bool is_default = g_str_has_suffix(fields[0], "*");
        fields[0][strlen(fields[0]) - is_default] = '\0';
        if (*name ? g_str_equal(fields[0], name) : is_default)
            add_node(partition, fields[1], fields[2], fields[3]);
    }
    if (partition->nodes == 0)
        system_fail(error, "Slurm has no %s%s with a node; name one that `sinfo` lists",
                    *name ? "partition " : "default partition", name);
    return partition->nodes > 0;
}

bool slurm_try(char *const *options, GError **error) {
    return succeeds("sbatch", options, WORDS("--test-only", "--wrap=true"), error);
}

bool slurm_submit(const char *name, char *const *options, const char *folder, const char *log,
                  const char *script, GError **error) {
    /* Slurm expands the whole path, even one that is given relative to the folder. */
    g_autoptr(GString) pattern = g_string_new(folder);
    g_string_replace(pattern, "%", "%%", 0);
    g_string_append_printf(pattern, "/%s", log);
    return succeeds("sbatch", options,
                    WORDS("--job-name", name, "--nodes=1", "--ntasks=1", "--no-requeue", "--chdir",
                          folder, "--output", pattern->str, "--error", pattern->str, "--wrap",
                          script),
                    error);
}

static bool call_scancel(const char *name, char *const *options, GError **error) {
    g_autofree char *user = g_strdup_printf("--user=%u", getuid());
    return succeeds("scancel", options, WORDS(user, "--name", name), error);
}

bool slurm_cancel(const char *name, GError **error) {
    return call_scancel(name, NULL, error);
}

bool slurm_ask_to_stop(const char *name, GError **error) {
    g_autofree char *signal = g_strconcat("--signal=", sigabbrev_np(SLURM_STOP_SIGNAL), NULL);
    return call_scancel(name, (char *[]){"--batch", signal, NULL}, error);
}

/* New versions of Slurm add states for unfinished jobs, so only the final states are listed. */
static enum slurm_state state_named(const char *name) {
    if (g_str_equal(name, "COMPLETED"))
        return SLURM_COMPLETED;
    if (g_str_equal(name, "TIMEOUT"))
        return SLURM_TIMED_OUT;
    if (g_str_equal(name, "OUT_OF_MEMORY"))
        return SLURM_OUT_OF_MEMORY;
    bool failed = g_strv_contains(
        WORDS("FAILED", "CANCELLED", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE"), name);
    return failed ? SLURM_FAILED : SLURM_ACTIVE;
}

GHashTable *slurm_list(GError **error) {
    g_auto(GStrv) lines = lines_from(
        "squeue", WORDS("--noheader", "--all", "--me", "--states=all", "--format=%T %j"), error);
    if (!lines)
        return NULL;
    GHashTable *list = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char **line = lines; *line; line++) {
        char *name = strchr(*line, ' ');
        if (!name)
            continue;
        *name++ = '\0';
        enum slurm_state state = state_named(*line);
        if (state > slurm_state_of(list, name))
            g_hash_table_insert(list, g_strdup(name), GINT_TO_POINTER(state));
    }
    return list;
}

enum slurm_state slurm_state_of(GHashTable *list, const char *name) {
    return GPOINTER_TO_INT(g_hash_table_lookup(list, name));
}

char *slurm_last_words(const char *log_path) {
    g_autofree char *text = NULL;
    if (!g_file_get_contents(log_path, &text, NULL, NULL) || !*g_strstrip(text))
        return NULL;
    const char *last_break = strrchr(text, '\n');
    return g_utf8_make_valid(last_break ? last_break + 1 : text, -1);
}
