#include "job/workflow/disk_inputs.h"

#include "job/path.h"

#include <fts.h>

struct disk_inputs disk_inputs_new(const struct workflow_file *workflow,
                                   const struct makers *makers) {
    return (struct disk_inputs){
        workflow, makers, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        g_hash_table_new(g_str_hash, g_str_equal), g_string_chunk_new(1 << 16)};
}

void disk_inputs_clear(struct disk_inputs *disk) {
    g_hash_table_unref(disk->sources);
    g_hash_table_unref(disk->made);
    g_string_chunk_free(disk->made_names);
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
    FTS *walk = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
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

static bool is_there(const struct disk_inputs *disk, const char *source, GFileTest test) {
    g_autofree char *path =
        disk->workflow->folder ? g_build_filename(disk->workflow->folder, source, NULL) : NULL;
    return path && g_file_test(path, test);
}

static void add_source(struct disk_inputs *disk, const char *source) {
    if (!g_hash_table_contains(disk->sources, source))
        g_hash_table_add(disk->sources, g_strdup(source));
}

/* Such a file could be data that the task needs, or the result of a task that has since been taken
 * out of the workflow. Where paths give the order, only the user can tell. */
static bool add_made_folder(struct disk_inputs *disk, const struct task_input *input,
                            GError **error) {
    g_autofree char *file = find_undeclared(disk, input->path);
    if (file && !disk->workflow->ordered_by_after)
        return input_fail(error,
                          "other tasks make the files of '%.200s', but on disk it also has "
                          "'%.200s', which none makes. Move that away; or list the files to send, "
                          "and a glob for those that are made",
                          input->path, file);
    if (file)
        add_source(disk, input->source);
    return true;
}

static bool add_made(struct disk_inputs *disk, uint32_t step, const struct task_input *input,
                     enum input_origin origin, GError **error) {
    if (path_is_glob(input->path) && origin == ORIGIN_MATCHES)
        return input->place || input_fail(error, "'%.200s' is a glob; name one file", input->path);
    if (g_hash_table_contains(disk->made, input->source))
        return true;
    g_hash_table_insert(disk->made, g_string_chunk_insert(disk->made_names, input->source),
                        GUINT_TO_POINTER(step));
    return origin == ORIGIN_HOLDER || !is_there(disk, input->path, G_FILE_TEST_IS_DIR) ||
           add_made_folder(disk, input, error);
}

bool disk_inputs_add(struct disk_inputs *disk, struct maker reader, const struct task_input *input,
                     enum input_origin origin, GError **error) {
    if (origin >= ORIGIN_MATCHES)
        return add_made(disk, reader.step, input, origin, error);
    g_autofree char *maker = input->path ? NULL : maker_of_source(disk, reader.step, input->source);
    if (maker)
        return input_fail(error,
                          "%s makes '%.200s'; to read it, give a relative path that stays inside "
                          "the workflow's folder",
                          maker, input->source);
    if (origin == ORIGIN_DISK || (!g_hash_table_contains(disk->sources, input->source) &&
                                  is_there(disk, input->source, G_FILE_TEST_EXISTS)))
        add_source(disk, input->source);
    return true;
}

/* A seller lays made files over the package's folder of that name, so one that the first task
 * deleted would be back for the second. */
bool disk_inputs_check(const struct disk_inputs *disk, GError **error) {
    GHashTableIter at;
    g_hash_table_iter_init(&at, disk->sources);
    for (void *source, *step;
         !disk->workflow->ordered_by_after && g_hash_table_iter_next(&at, &source, NULL);)
        if (g_hash_table_lookup_extended(disk->made, source, NULL, &step) &&
            is_there(disk, source, G_FILE_TEST_IS_DIR))
            return input_fail(error,
                              "step %s: input: another task reads the folder '%.200s' from the "
                              "disk and changes it; have that one write to a new folder",
                              disk->workflow->steps[GPOINTER_TO_UINT(step)].step.name,
                              (char *)source);
    return true;
}
