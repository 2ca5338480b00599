#include "run/runner/commission.h"

#include "run/slurm/slurm.h"

#include <sys/stat.h>

/* NFS may hide a new file from other machines for a minute. */
#define REPORT_PATIENCE_US (90 * SECOND_US)

enum { MIB = 1 << 20 };

/* A minute is added so that the sandbox's limit, which keeps the output, comes before Slurm's. A
 * job that asked for more than its partition allows would wait for ever. */
static int64_t minutes_for(int64_t time_us, uint32_t minutes_max) {
    int64_t minutes = (time_us + MINUTE_US - 1) / MINUTE_US + 1;
    return minutes_max ? MIN(minutes, minutes_max) : minutes;
}

static char **options_for(const struct brief *brief, const struct slurm_settings *settings) {
    const struct resources *needs = &brief->call.terms.resources;
    int64_t time_us = brief->order.limits.time_us;
    GPtrArray *options = g_ptr_array_new();
    for (char **option = settings->options; *option; option++)
        if (!needs->ram_bytes || !g_str_has_prefix(*option, "--mem-per-")) /* Excludes --mem. */
            g_ptr_array_add(options, g_strdup(*option));
    g_ptr_array_add(options, g_strdup_printf("--cpus-per-task=%u", MAX(needs->cpus, 1)));
    if (needs->ram_bytes)
        g_ptr_array_add(options, g_strdup_printf("--mem=%" G_GUINT64_FORMAT "M",
                                                 (needs->ram_bytes + MIB - 1) / MIB));
    if (needs->gpus)
        g_ptr_array_add(options, g_strdup_printf("--gres=gpu:%u", needs->gpus));
    if (time_us)
        g_ptr_array_add(options, g_strdup_printf("--time=%" G_GINT64_FORMAT,
                                                 minutes_for(time_us, settings->minutes_max)));
    char job[ID_TEXT_SIZE];
    g_ptr_array_add(options, g_strdup_printf("--comment=%s", id_to_text(&brief->call.id, job)));
    g_ptr_array_add(options, NULL);
    return (char **)g_ptr_array_free(options, false);
}

void commission_init_submitted(struct commission *commission, const char *name) {
    *commission = (struct commission){0};
    g_strlcpy(commission->name, name, sizeof commission->name);
}

void commission_init(struct commission *commission, const char *home, const struct brief *brief,
                     const struct slurm_settings *settings) {
    commission_init_submitted(commission, brief->order.folder);
    g_autofree char *program = g_shell_quote(settings->program), *quoted_home = g_shell_quote(home);
    commission->script = g_strdup_printf("exec %s %s %s", program, quoted_home, commission->name);
    commission->brief = brief_encode(brief);
    commission->options = options_for(brief, settings);
}

void commission_clear(struct commission *commission) {
    g_clear_pointer(&commission->brief, g_bytes_unref);
    g_clear_pointer(&commission->options, g_strfreev);
    g_clear_pointer(&commission->script, g_free);
}

static char *job_name(const struct commission *commission) {
    return g_strconcat("souk-", commission->name, NULL);
}

static void end_as(struct commission *commission, enum outcome outcome, const char *detail) {
    commission->report = (struct report){.result.outcome = outcome};
    text_assign(commission->report.result.detail, REASON_SIZE, detail);
    commission->ended = true;
}

/* If sbatch fails and the job is queued after all, it finds no brief and ends at once. */
void commission_submit(struct commission *commission, const char *home) {
    g_autoptr(GError) error = NULL;
    g_autofree char *name = job_name(commission);
    g_autofree char *folder = docket_path(home, commission->name, NULL);
    if (!docket_put_brief(home, commission->name, commission->brief, &error) ||
        !slurm_submit(name, commission->options, folder, DOCKET_LOG, commission->script, &error)) {
        g_warning("cannot hand a run to Slurm: %s", error->message);
        end_as(commission, OUTCOME_SELLER_FAULT, error->message);
    }
    commission_clear(commission);
}

void commission_cancel(struct commission *commission) {
    g_autoptr(GError) error = NULL;
    g_autofree char *name = job_name(commission);
    if (commission->brief)
        end_as(commission, OUTCOME_SELLER_FAULT, DETAIL_STOPPED);
    else if (slurm_cancel(name, &error))
        commission->cancelled = true;
    else
        g_warning("cannot cancel Slurm job %s yet: %s", name, error->message);
}

static bool report_may_yet_show(struct commission *commission) {
    if (commission->completed_us == 0)
        commission->completed_us = g_get_monotonic_time();
    return g_get_monotonic_time() - commission->completed_us < REPORT_PATIENCE_US;
}

static void end_without_report(struct commission *commission, enum slurm_state state,
                               const char *log) {
    if (commission->cancelled) {
        end_as(commission, OUTCOME_SELLER_FAULT, DETAIL_STOPPED);
    } else if (state == SLURM_TIMED_OUT) {
        end_as(commission, OUTCOME_TIME_LIMIT, "Slurm's limit");
    } else if (state == SLURM_OUT_OF_MEMORY) {
        end_as(commission, OUTCOME_MEMORY_LIMIT, "Slurm's limit");
    } else if (state != SLURM_COMPLETED || !report_may_yet_show(commission)) {
        g_autofree char *name = job_name(commission), *words = slurm_last_words(log);
        g_warning("Slurm job %s ended with no result: %s", name,
                  words ? words : "it was cancelled, or its node does not see this peer's home");
        end_as(commission, OUTCOME_SELLER_FAULT, "its Slurm job ended with no result");
    }
}

bool commission_follow(struct commission *commission, const char *home, GHashTable *list) {
    if (commission->ended || commission->brief)
        return false;
    g_autofree char *name = job_name(commission);
    g_autofree char *log = docket_path(home, commission->name, DOCKET_LOG);
    commission->started = commission->started || docket_has(home, commission->name, DOCKET_STARTED);
    commission->ended = docket_get_report(home, commission->name, &commission->report);
    if (!commission->ended && list && slurm_state_of(list, name) != SLURM_ACTIVE)
        end_without_report(commission, slurm_state_of(list, name), log);
    struct stat status;
    if (stat(log, &status) < 0 || status.st_size == commission->log_bytes)
        return false;
    commission->log_bytes = status.st_size;
    return true;
}
