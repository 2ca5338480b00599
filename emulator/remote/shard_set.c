#include "emulator/remote/shard_set.h"

#include "emulator/study/document.h"

#include <errno.h>
#include <ftw.h>

/* Well within the 1,000 tasks that Slurm allows an array by default. */
enum { DEFAULT_SHARDS_MAX = 100 };

bool shard_set_write_scenario(const struct shard_set *set, const json_t *document, GError **error) {
    g_autofree char *path = g_build_filename(set->folder, SCENARIO_FILE, NULL);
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
static bool make_folder(struct shard_set *set, GError **error) {
    const char *out = set->options->out;
    g_autofree char *fingerprint = document_fingerprint(set->document);
    g_autofree char *name = out ? g_strdup_printf("shards-%.12s-%u", fingerprint, set->shard_count)
                                : g_strdup("souk-shards-XXXXXX");
    g_autofree char *parent = g_canonicalize_filename(out ? out : ".", NULL);
    set->folder = g_build_filename(parent, name, NULL);
    set->folders = g_new0(char *, set->shard_count + 1);
    if (out ? g_mkdir_with_parents(set->folder, 0777) != 0 : !g_mkdtemp(set->folder))
        return input_fail(error, "cannot make a folder in %s: %s", parent, g_strerror(errno));
    for (uint32_t i = 0; i < set->shard_count; i++)
        set->folders[i] = g_strdup_printf("%s/" SHARD_PREFIX "%u", set->folder, i + 1);
    return true;
}

bool shard_set_init(struct shard_set *set, const struct options *options, const struct study *study,
                    GError **error) {
    *set = (struct shard_set){.options = options,
                              .document = study->document,
                              .shard_count = count_shards(options, study)};
    return make_folder(set, error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void shard_set_clear(struct shard_set *set, bool discard) {
    if (discard)
        nftw(set->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(set->folder);
    g_strfreev(set->folders);
}
