#include "job/workflow/disk_inputs.h"

#include "job/path.h"

#include <fts.h>
#include <sys/stat.h>

struct disk_inputs disk_inputs_new(const struct workflow *workflow, const struct makers *makers) {
    return (struct disk_inputs){workflow, makers,
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

void disk_inputs_clear(struct disk_inputs *disk) {
    g_hash_table_unref(disk->sources);
    g_hash_table_unref(disk->checked);
}

/* The path within the workflow's folder that a source names in any way, or NULL. */
static char *path_within(const struct disk_inputs *disk, const char *source) {
    if (!disk->workflow->folder)
        return path_resolve("", source);
    g_autofree char *folder = g_canonicalize_filename(disk->workflow->folder, NULL);
    g_autofree char *whole = g_canonicalize_filename(source, folder);
    if (strcmp(folder, "/") != 0 && !path_spells(folder, whole))
        return NULL;
    const char *rest = whole + strlen(folder);
    return path_inside(rest + (*rest == '/'));
}

/* The name of a task of another step that declares the source, or NULL. */
static char *maker_of_source(struct disk_inputs *disk, uint32_t step, const char *source) {
    g_autofree char *path = path_within(disk, source);
    const struct maker *maker = path ? makers_of_input(disk->makers, path, step, false) : NULL;
    return maker ? workflow_task_name(disk->workflow, maker->step, maker->task) : NULL;
}

bool disk_inputs_add_image(struct disk_inputs *disk, uint32_t step, GError **error) {
    const char *image = disk->workflow->steps[step].step.recipe->image;
    if (!image || path_is_url(image))
        return true;
    g_hash_table_add(disk->sources, g_strdup(image));
    g_autofree char *maker = maker_of_source(disk, step, image);
    return !maker || input_fail(error,
                                "%s makes '%.200s', but an image has to be there at submission; "
                                "make it in an earlier job",
                                maker, image);
}

/* The first file in the disk's folder at `path` that no task declares, or NULL. */
static char *find_undeclared(const struct disk_inputs *disk, const char *path) {
    g_autofree char *top = g_build_filename(disk->workflow->folder, path, ".", NULL);
    FTS *walk = g_file_test(top, G_FILE_TEST_IS_DIR)
                    ? fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL)
                    : NULL;
    char *found = NULL;
    for (const FTSENT *entry; walk && !found && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
            continue;
        g_autofree char *joined = g_strconcat(path, entry->fts_path + strlen(top), NULL);
        found = path_inside(joined);
        if (makers_declare(disk->makers, found))
            g_clear_pointer(&found, g_free);
    }
    if (walk)
        fts_close(walk);
    return found;
}

/* Such a file could be data that the task needs, or the result of a task that has since been taken
 * out of the workflow. Only the user can tell. */
static bool check_folder(struct disk_inputs *disk, const char *path, GError **error) {
    if (!disk->workflow->folder || path_is_glob(path) ||
        !g_hash_table_add(disk->checked, g_strdup(path)))
        return true;
    g_autofree char *file = find_undeclared(disk, path);
    return !file || input_fail(error,
                               "other tasks make the files of '%.200s', but on disk it also has "
                               "'%.200s', which none makes. Move that away; or list the files to "
                               "send, and a glob for those that are made",
                               path, file);
}

static bool exists(const struct disk_inputs *disk, const char *source) {
    if (!disk->workflow->folder)
        return false;
    g_autofree char *path = g_build_filename(disk->workflow->folder, source, NULL);
    return stat(path, &(struct stat){0}) == 0;
}

bool disk_inputs_add(struct disk_inputs *disk, struct maker reader, const struct task_input *input,
                     enum input_origin origin, GError **error) {
    if (origin == ORIGIN_MATCHES && !input->place && path_is_glob(input->path))
        return input_fail(error, "'%.200s' is a glob; name one file", input->path);
    if (origin >= ORIGIN_MATCHES)
        return origin == ORIGIN_HOLDER || check_folder(disk, input->path, error);
    g_autofree char *maker = input->path ? NULL : maker_of_source(disk, reader.step, input->source);
    if (maker)
        return input_fail(error,
                          "%s makes '%.200s'; to read it, give a relative path that stays inside "
                          "the workflow's folder",
                          maker, input->source);
    if (!g_hash_table_contains(disk->sources, input->source) &&
        (origin == ORIGIN_DISK || exists(disk, input->source)))
        g_hash_table_add(disk->sources, g_strdup(input->source));
    return true;
}
