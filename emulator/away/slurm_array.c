/* The shards as a Slurm job array. Its nodes see this program, the traces and the folder. */
#include "emulator/away/away.h"

#include "home/home.h"
#include "slurm/slurm.h"

#include <unistd.h>

#define ASK_MIN_US (250 * MILLISECOND_US)
#define ASK_MAX_US (15 * SECOND_US)

static bool submit(const struct outing *outing, const char *name, GError **error) {
    uint32_t threads = outing->options->threads;
    g_autofree char *path = sibling_path("souk-emulate"), *program = g_shell_quote(path);
    g_autofree char *script =
        g_strdup_printf("exec %s " SCENARIO_FILE " --shard $SLURM_ARRAY_TASK_ID/%u --jobs %u"
                        " --out " SHARD_PREFIX "$SLURM_ARRAY_TASK_ID",
                        program, outing->shard_count, threads);
    g_autofree char *array = g_strdup_printf("--array=1-%u", outing->shard_count);
    g_autofree char *cpus = g_strdup_printf("--cpus-per-task=%u", threads);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (outing->options->passed_on)
        g_strv_builder_addv(builder, (const char **)outing->options->passed_on);
    g_strv_builder_add_many(builder, array, cpus, NULL);
    g_auto(GStrv) options = g_strv_builder_end(builder);
    return slurm_submit(name, options, outing->folder, "%a.log", script, error);
}

/* SLURM_ACTIVE if interrupted. A controller that does not answer is waited for, as its jobs go on.
 */
static enum slurm_state await_end(const char *name) {
    int64_t started_us = g_get_monotonic_time();
    enum slurm_state state = SLURM_ACTIVE;
    while (state == SLURM_ACTIVE) {
        int64_t wait_us = (g_get_monotonic_time() - started_us) / 8;
        if (outing_interrupted_within(CLAMP(wait_us, ASK_MIN_US, ASK_MAX_US)))
            break;
        g_autoptr(GError) error = NULL;
        g_autoptr(GHashTable) list = slurm_list(&error);
        if (list)
            state = slurm_state_of(list, name);
        else
            fprintf(stderr, "souk emulate: still waiting: %s\n", error->message);
    }
    return state;
}

static bool explain_failure(const struct outing *outing, enum slurm_state state, GError **error) {
    const char *remedy = state == SLURM_TIMED_OUT       ? "; ask for longer with --with=--time=T"
                         : state == SLURM_OUT_OF_MEMORY ? "; ask for more with --with=--mem=SIZE"
                                                        : "";
    for (uint32_t shard = 1; shard <= outing->shard_count; shard++) {
        g_autofree char *log = g_strdup_printf("%s/%u.log", outing->folder, shard);
        g_autofree char *words = slurm_last_words(log);
        if (!words || !g_str_has_prefix(words, "Shard "))
            return input_fail(
                error, "shard %u failed in Slurm: %s%s", shard,
                words ? words : "it was cancelled, or its node cannot see this folder", remedy);
    }
    return true;
}

bool outing_to_slurm(const struct outing *outing, GError **error) {
    g_autofree char *name =
        g_strdup_printf("souk-emulate-%08x%08x", g_random_int(), g_random_int());
    if (!outing_write_scenario(outing, outing->document, error) || !submit(outing, name, error))
        return false;
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "Waiting for Slurm: `squeue --name %s` shows the shards.\n", name);
    enum slurm_state state = await_end(name);
    if (state == SLURM_ACTIVE)
        return slurm_cancel(name, error) && input_fail(error, "the shards were cancelled");
    return state == SLURM_COMPLETED || explain_failure(outing, state, error);
}
