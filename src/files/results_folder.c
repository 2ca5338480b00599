#include "files/results_folder.h"

#include "files/named_streams.h"
#include "files/package/manifest.h"
#include "files/package/tree_writer.h"
#include "files/parts.h"

#define TASKS_FOLDER "tasks"

/* Making small files takes processor time, so several threads do it. Large ones wait for the disk,
 * and are written one at a time. */
enum { SMALL_RUN_BYTES = 1 << 20, WRITERS_MAX = 4 };

struct results_folder {
    struct files *files;
    struct public_key buyer;
    struct id job;
    const struct recipe *recipe;
    int folder;
    enum results_layout layout;
    struct export_counts *counts;
    /* From the path of each output and named stream so far to its task, plus 1. */
    GHashTable *outputs, *stream_tasks;
    struct named_streams *streams;
    GError *clash;        /* The first, for a fetch to end with. */
    GThreadPool *writers; /* NULL while no small run is being written. */
    GMutex written;       /* For `counts` and `failure`. */
    GError *failure;      /* The first of a run's writing. */
};

struct placed_output {
    char *path;
    const struct tree_entry *entry;
};

/* One run's files, and where they go. */
struct run_files {
    struct result_contents contents;
    struct tree_writer writer;
    const char *dir;
    char *home;     /* The task's own folder. */
    GArray *placed; /* Of struct placed_output. */
};

struct results_folder *results_folder_new(struct files *files, const struct public_key *buyer,
                                          const struct id *job, const struct recipe *recipe,
                                          int folder, enum results_layout layout,
                                          struct export_counts *counts) {
    struct results_folder *results = g_new(struct results_folder, 1);
    *results = (struct results_folder){
        .files = files,
        .buyer = *buyer,
        .job = *job,
        .recipe = recipe,
        .folder = folder,
        .layout = layout,
        .counts = counts,
        .outputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .stream_tasks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .streams = named_streams_new(files, buyer),
    };
    g_mutex_init(&results->written);
    return results;
}

void results_folder_free(struct results_folder *results) {
    if (!results)
        return;
    results_folder_wait(results, NULL);
    g_mutex_clear(&results->written);
    g_hash_table_unref(results->outputs);
    g_hash_table_unref(results->stream_tasks);
    g_clear_error(&results->clash);
    named_streams_free(results->streams);
    g_free(results);
}

static void clear_placed(void *placed) {
    g_free(((struct placed_output *)placed)->path);
}

/* Needs run_files_close even if it fails. */
static bool run_files_open(struct results_folder *results, const struct run_row *run,
                           struct run_files *made, GError **error) {
    const struct recipe_step *step = recipe_step_of(results->recipe, run->task);
    g_autofree char *name = recipe_task_name(results->recipe, run->task);
    *made = (struct run_files){
        .writer = export_writer_of(results->files, &results->buyer, results->folder),
        .dir = step ? step->dir : "",
        .home = path_join(recipe_names_steps(results->recipe) ? TASKS_FOLDER : "", name),
        .placed = g_array_new(false, false, sizeof(struct placed_output)),
    };
    g_array_set_clear_func(made->placed, clear_placed);
    made->writer.date_wall_us = results->layout == LAYOUT_FETCH ? run->ended_wall_us : 0;
    made->writer.done_bytes = &results->counts->done_bytes;
    return contents_load(&made->contents, &results->files->blobs, &results->buyer, &run->result,
                         error);
}

static void run_files_close(struct results_folder *results, struct run_files *made) {
    g_mutex_lock(&results->written);
    export_writer_finish(&made->writer, results->counts);
    g_mutex_unlock(&results->written);
    g_array_unref(made->placed);
    contents_clear(&made->contents);
    g_free(made->home);
}

static bool is_at_or_below(const char *path, const char *folder) {
    return strcmp(path, folder) == 0 || path_is_below(path, folder);
}

/* Whether a fetch has its own use for this path. */
static bool is_reserved(const struct results_folder *results, const char *path) {
    if (results->layout != LAYOUT_FETCH)
        return false;
    if (is_at_or_below(path, "tasks.csv"))
        return true;
    if (recipe_names_steps(results->recipe))
        return is_at_or_below(path, TASKS_FOLDER);
    const char *rest = path + strspn(path, G_CSET_DIGITS);
    return rest > path &&
           (!*rest || is_at_or_below(rest, "/stdout") || is_at_or_below(rest, "/stderr") ||
            is_at_or_below(rest, "/files") || is_at_or_below(rest, "/checkpoint"));
}

static bool shares_folder(const struct results_folder *results) {
    return results->layout != LAYOUT_FETCH || recipe_names_steps(results->recipe);
}

/* Outputs take the place of their own step's named streams, but not of another step's. */
static bool is_taken(const struct results_folder *results, uint32_t task, const char *path,
                     uint32_t *rival) {
    uint32_t output = GPOINTER_TO_UINT(g_hash_table_lookup(results->outputs, path));
    uint32_t stream = GPOINTER_TO_UINT(g_hash_table_lookup(results->stream_tasks, path));
    *rival = (output > 0 ? output : stream) - 1;
    return output > 0 || (stream > 0 && recipe_step_of(results->recipe, *rival) !=
                                            recipe_step_of(results->recipe, task));
}

/* Returns whether the writing goes on. */
static bool note_clash(struct results_folder *results, uint32_t task, uint32_t rival,
                       const char *path, GError **error) {
    if (results->recipe->ordered_by_after || results->clash)
        return true;
    if (results->layout == LAYOUT_RUN)
        return files_fail(error, FILES_ERROR_INVALID,
                          "several tasks made '%s'; `souk fetch %.12s DIR` keeps them apart", path,
                          id_to_text(&results->job, (char[ID_TEXT_SIZE]){0}));
    g_autofree char *name = recipe_task_name(results->recipe, task);
    g_autofree char *other = recipe_task_name(results->recipe, rival);
    files_fail(
        &results->clash, FILES_ERROR_INVALID,
        "%s and %s both made '%s'. All is fetched, but the first one's file is in " TASKS_FOLDER
        "/%s",
        name, other, path, name);
    return true;
}

/* It claims success, but was outvoted or rejected, or its job ended before a quorum agreed. */
static bool is_discredited(const struct results_folder *results, const struct run_row *run) {
    return results->layout == LAYOUT_FETCH && result_succeeded(&run->result) &&
           run->fate != FATE_WON && run->fate != FATE_REUSED;
}

static bool place_output(struct results_folder *results, const struct run_row *run,
                         struct run_files *made, const struct tree_entry *entry, GError **error) {
    g_autofree char *path = path_join(made->dir, entry->path);
    bool may_share =
        shares_folder(results) && !is_discredited(results, run) && !is_reserved(results, path);
    uint32_t rival;
    if (may_share && !is_taken(results, run->task, path, &rival)) {
        if (entry->kind != ENTRY_FOLDER)
            g_hash_table_insert(results->outputs, g_strdup(path), GUINT_TO_POINTER(run->task + 1));
        g_array_append_vals(made->placed, &(struct placed_output){g_steal_pointer(&path), entry},
                            1);
        return true;
    }
    if (may_share && !note_clash(results, run->task, rival, path, error))
        return false;
    if (results->layout == LAYOUT_FETCH) {
        struct placed_output apart = {g_strconcat(made->home, "/files/", entry->path, NULL), entry};
        g_array_append_val(made->placed, apart);
    }
    return true;
}

/* The tasks of one step may share a file. A task's own folder holds its streams anyway. */
static bool add_named_streams(struct results_folder *results, const struct run_row *run,
                              GError **error) {
    const struct recipe *step = recipe_of_task(results->recipe, run->task, NULL);
    struct task task;
    if (!recipe_names_streams(step))
        return true;
    if (!recipe_expand(results->recipe, run->task, &task, error))
        return false;
    bool added = true;
    for (char **name = task.stream_names; name < task.stream_names + STREAM_COUNT; name++) {
        g_autofree char *own = g_steal_pointer(name);
        g_autofree char *path = own ? path_join(task.dir, own) : NULL;
        uint32_t rival;
        if (!path || is_reserved(results, path))
            continue;
        if (is_taken(results, run->task, path, &rival)) {
            added = added && (recipe_of_task(results->recipe, rival, NULL) == step ||
                              note_clash(results, run->task, rival, path, error));
            continue;
        }
        if (results->recipe->step_count > 1)
            g_hash_table_insert(results->stream_tasks, g_strdup(path),
                                GUINT_TO_POINTER(run->task + 1));
        *name = g_steal_pointer(&path);
    }
    added = added && named_streams_add(results->streams, run, task.stream_names, error);
    task_clear(&task);
    return added;
}

/* On any thread. */
static void write_and_free(void *item, void *owner) {
    g_autofree struct run_files *made = item;
    struct results_folder *results = owner;
    g_autoptr(GError) error = NULL;
    if (results->layout == LAYOUT_FETCH)
        tree_writer_put_streams(&made->writer, made->home, &made->contents.manifest, &error);
    for (guint i = 0; !error && i < made->placed->len; i++) {
        const struct placed_output *output = &g_array_index(made->placed, struct placed_output, i);
        tree_writer_put(&made->writer, output->path, output->entry,
                        tree_blob_of(&made->contents.tree, output->entry), &error);
    }
    run_files_close(results, made);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&results->written);
    if (!results->failure)
        results->failure = g_steal_pointer(&error);
}

bool results_folder_wait(struct results_folder *results, GError **error) {
    if (results->writers)
        g_thread_pool_free(g_steal_pointer(&results->writers), false, true);
    if (!results->failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&results->failure));
    return false;
}

static bool start_writing(struct results_folder *results, const struct run_row *run,
                          struct run_files *made, GError **error) {
    if (run->result.file_bytes > SMALL_RUN_BYTES) {
        write_and_free(made, results);
        return results_folder_wait(results, error);
    }
    if (!results->writers)
        results->writers = g_thread_pool_new(
            write_and_free, results, MIN((int)g_get_num_processors(), WRITERS_MAX), false, NULL);
    made->writer.done_bytes = NULL;
    g_thread_pool_push(results->writers, made, NULL);
    return true;
}

bool results_folder_add(struct results_folder *results, const struct run_row *run, GError **error) {
    g_autofree struct run_files *made = g_new(struct run_files, 1);
    bool placed = run_files_open(results, run, made, error);
    for (uint32_t i = 0; placed && i < made->contents.tree.entry_count; i++)
        placed = place_output(results, run, made, &made->contents.tree.entries[i], error);
    if (!placed) {
        run_files_close(results, made);
        return false;
    }
    return start_writing(results, run, g_steal_pointer(&made), error) &&
           add_named_streams(results, run, error);
}

bool results_folder_add_checkpoint(struct results_folder *results, const struct run_row *row,
                                   GError **error) {
    struct run_files made;
    bool opened = run_files_open(results, row, &made, error);
    g_autofree char *folder = path_join(made.home, "checkpoint");
    g_autofree char *files = path_join(folder, "files");
    bool written = opened &&
                   tree_writer_put_streams(&made.writer, folder, &made.contents.manifest, error) &&
                   tree_writer_put_tree(&made.writer, files, &made.contents.checkpoint, error);
    run_files_close(results, &made);
    return written;
}

/* Also removes the folders that this leaves empty, up to `base`. */
static void remove_output(struct tree_writer *writer, const char *base,
                          const struct tree_entry *entry) {
    g_autofree char *path = path_join(base, entry->path);
    bool gone = tree_writer_remove(writer, path, entry);
    for (char *slash; gone && strlen(path) > strlen(base) && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        gone = tree_writer_remove(writer, path, &(struct tree_entry){.kind = ENTRY_FOLDER});
    }
}

bool results_folder_withdraw(struct results_folder *results, const struct run_row *run,
                             GError **error) {
    struct run_files made;
    if (!results_folder_wait(results, error)) /* It may remove a folder that is about to be used. */
        return false;
    /* A result that cannot be read was not taken, so it was never written. */
    bool readable = run_files_open(results, run, &made, NULL);
    g_autofree char *apart = path_join(made.home, "files");
    for (uint32_t i = 0; readable && i < made.contents.tree.entry_count; i++) {
        const struct tree_entry *entry = &made.contents.tree.entries[i];
        g_autofree char *path = path_join(made.dir, entry->path);
        remove_output(&made.writer, apart, entry);
        if (shares_folder(results) && !g_hash_table_contains(results->outputs, path))
            remove_output(&made.writer, made.dir, entry);
    }
    run_files_close(results, &made);
    return true;
}

GError *results_folder_take_clash(struct results_folder *results) {
    return g_steal_pointer(&results->clash);
}

bool results_folder_finish(struct results_folder *results, GError **error) {
    if (!named_streams_write(results->streams, results->folder, results->outputs, results->counts,
                             error))
        return false;
    return !results->clash || files_fail(error, FILES_ERROR_INVALID, "%s", results->clash->message);
}
