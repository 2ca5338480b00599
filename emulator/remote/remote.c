#include "emulator/remote/remote.h"

#include "emulator/study/document.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>

/* Well within the 1,000 tasks that Slurm allows an array by default. */
enum { DEFAULT_SHARDS_MAX = 100 };

static sigset_t awaited_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        struct sigaction action;
        sigaction(numbers[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) /* As under nohup. */
            sigaddset(&signals, numbers[i]);
    }
    return signals;
}

bool interrupt_wait(int64_t wait_us) {
    sigset_t signals = awaited_signals();
    struct timespec wait = {wait_us / SECOND_US, wait_us % SECOND_US * 1000};
    int number = sigtimedwait(&signals, NULL, &wait);
    return number > 0 && number != SIGCHLD;
}

bool remote_write_scenario(const struct remote *remote, const json_t *document, GError **error) {
    g_autofree char *path = g_build_filename(remote->folder, SCENARIO_FILE, NULL);
    g_autofree char *text = json_dumps(document, JSON_COMPACT);
    return g_file_set_contents(path, text, -1, error);
}

static uint32_t count_shards(const struct options *options, const struct study *study) {
    size_t units = 0;
    for (size_t i = 0; i < study->cell_count; i++)
        units += cell_shard_units(&study->cells[i]);
    return (uint32_t)MIN(units, options->shard_count ? options->shard_count : DEFAULT_SHARDS_MAX);
}

/* Not in /tmp, which a cluster's nodes do not share. */
static bool make_folder(struct remote *remote, GError **error) {
    const char *out = remote->options->out;
    g_autofree char *fingerprint = document_fingerprint(remote->document);
    g_autofree char *name =
        out ? g_strdup_printf("shards-%.12s-%u", fingerprint, remote->shard_count)
            : g_strdup("souk-shards-XXXXXX");
    g_autofree char *parent = g_canonicalize_filename(out ? out : ".", NULL);
    remote->folder = g_build_filename(parent, name, NULL);
    remote->shards = g_new0(char *, remote->shard_count + 1);
    if (out ? g_mkdir_with_parents(remote->folder, 0777) != 0 : !g_mkdtemp(remote->folder))
        return input_fail(error, "cannot make a folder in %s: %s", parent, g_strerror(errno));
    for (uint32_t i = 0; i < remote->shard_count; i++)
        remote->shards[i] = g_strdup_printf("%s/" SHARD_PREFIX "%u", remote->folder, i + 1);
    return true;
}

bool remote_run(struct remote *remote, const struct options *options, struct study *study,
                GError **error) {
    *remote = (struct remote){.options = options,
                              .document = study->document,
                              .shard_count = count_shards(options, study)};
    sigset_t signals = awaited_signals(), before;
    sigprocmask(SIG_BLOCK, &signals, &before);
    bool ran = make_folder(remote, error) &&
               (options->place == PLACE_SLURM ? slurm_array_run : market_job_run)(remote, error);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ran && journal_merge_into(study, remote->shards, error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void remote_end(struct remote *remote, bool discard) {
    if (discard)
        nftw(remote->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(remote->folder);
    g_strfreev(remote->shards);
}
