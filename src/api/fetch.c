/* Writing a job's results into a folder, a batch of tasks at a time, off the event loop. */
#include "api/job_view.h"
#include "api/routes.h"
#include "api/task_csv.h"
#include "files/export.h"
#include "job/json_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { BATCH_TASKS = 512, NOTES_SHOWN = 5 };

struct fetched_task {
    uint32_t index;
    GBytes *row;
    bool replaced; /* By a retry, so what an earlier fetch wrote of this run has to go. */
};

struct fetch {
    struct exchange *exchange;
    struct files *files;
    struct job_view job;
    const struct recipe *recipe;
    bool outputs_only;
    char *path;
    int folder;
    uint32_t next; /* The first task of the next batch. */
    GArray *batch;
    struct task_csv *csv; /* NULL when outputs go straight into the folder... */
    GHashTable *written;  /* ...and these are their paths. */
    struct export_counts counts;
    uint64_t tasks;
    json_t *noted; /* The first few tasks with a note. */
    GError *error;
};

static void fetched_task_clear(void *task) {
    g_bytes_unref(((struct fetched_task *)task)->row);
}

static void fetch_free(void *state) {
    struct fetch *fetch = state;
    task_csv_free(fetch->csv);
    recipe_unref(fetch->recipe);
    if (fetch->folder >= 0)
        close(fetch->folder);
    g_array_unref(fetch->batch);
    g_hash_table_unref(fetch->written);
    json_decref(fetch->noted);
    g_clear_error(&fetch->error);
    g_free(fetch->path);
    g_free(fetch);
}

static void claim_path(void *owner, const struct output *output) {
    struct fetch *fetch = owner;
    if (output->kind != ENTRY_FOLDER && !g_hash_table_add(fetch->written, g_strdup(output->path)) &&
        !fetch->error)
        fail_with(&fetch->error, HOST_ERROR_FAILED,
                  "several tasks made '%s'; `souk fetch %.12s DIR` keeps them apart", output->path,
                  id_to_text(&fetch->job.id, (char[ID_TEXT_SIZE]){0}));
}

/* Whether a fetch has its own use for this name. A task's folder holds its streams anyway. */
static bool is_reserved(const char *name) {
    size_t digits = strspn(name, G_CSET_DIGITS);
    g_autofree char *rest = g_strconcat(name + digits, "/", NULL);
    if (digits == 0)
        return g_str_has_prefix(rest, "tasks.csv/");
    return strcmp(rest, "/") == 0 || g_str_has_prefix(rest, "/stdout/") ||
           g_str_has_prefix(rest, "/stderr/") || g_str_has_prefix(rest, "/files/");
}

static bool write_named_streams(struct fetch *fetch, uint32_t index, const struct row *row) {
    struct task task;
    if (!recipe_names_streams(fetch->recipe))
        return true;
    if (!recipe_expand(fetch->recipe, index, &task, &fetch->error))
        return false;
    for (char **name = task.stream_names; name < task.stream_names + STREAM_COUNT; name++)
        if (fetch->csv && *name && is_reserved(*name))
            g_clear_pointer(name, g_free);
    bool written = export_named_streams(fetch->files, &fetch->job.buyer, &row->run.result,
                                        row->run.ended_wall_us, fetch->folder, task.stream_names,
                                        &fetch->counts, &fetch->error);
    task_clear(&task);
    return written;
}

static void write_task(struct fetch *fetch, const struct fetched_task *task) {
    struct bytes encoded;
    encoded.data = g_bytes_get_data(task->row, &encoded.size);
    struct wire wire = wire_reader(encoded);
    struct row row = {0};
    row_wire(&wire, &row);
    const struct public_key *buyer = &fetch->job.buyer;
    const struct result *result = &row.run.result;
    char name[24];
    g_snprintf(name, sizeof name, "%" PRIu64, recipe_task_number(fetch->recipe, task->index));
    if (!task->replaced && !write_named_streams(fetch, task->index, &row))
        return;
    if (task->replaced)
        export_withdraw(fetch->files, buyer, result, row.run.ended_wall_us, fetch->folder, name);
    else if (fetch->csv)
        export_task(fetch->files, buyer, result, row.run.ended_wall_us, fetch->folder, name,
                    &fetch->counts, &fetch->error);
    else if (export_list(fetch->files, buyer, result, claim_path, fetch, &fetch->error) &&
             !fetch->error)
        export_outputs(fetch->files, buyer, result, fetch->folder, &fetch->counts, &fetch->error);
    fetch->tasks += !task->replaced;
}

/* On a worker's thread. */
static void write_batch(void *owner) {
    struct fetch *fetch = owner;
    for (unsigned i = 0; i < fetch->batch->len && !fetch->error; i++)
        write_task(fetch, &g_array_index(fetch->batch, struct fetched_task, i));
    if (fetch->csv && !fetch->error)
        task_csv_write(fetch->csv, fetch->next >= fetch->job.terms.task_count, &fetch->error);
}

static void add_run(struct fetch *fetch, uint32_t index, struct bytes row, bool replaced) {
    struct fetched_task fetched = {index, g_bytes_new(row.data, row.size), replaced};
    g_array_append_val(fetch->batch, fetched);
}

static void add_replaced_runs(struct fetch *fetch, const struct task_view *task) {
    g_autoptr(store_cursor) runs =
        store_select(host_store(fetch->job.host),
                     "SELECT row FROM runs INDEXED BY runs_by_task"
                     " WHERE job = ? AND task = ? AND run < ? AND run != ? AND outcome NOT NULL",
                     VALUES(value_integer(fetch->job.number), value_integer(task->index),
                            value_integer(task->first_run), value_integer(task->shown->run)));
    while (sqlite3_step(runs) == SQLITE_ROW)
        add_run(fetch, task->index, store_column_bytes(runs, 0), true);
}

static void add_task(void *owner, const struct job_view *job, const struct task_view *task) {
    struct fetch *fetch = owner;
    if (fetch->csv)
        task_csv_add(fetch->csv, job, task);
    if (task_note(task) && json_array_size(fetch->noted) < NOTES_SHOWN)
        append_task_json(fetch->noted, job, task);
    if (!task->shown || (task->discredited && !fetch->csv))
        return;
    if (fetch->csv && task->first_run > 0)
        add_replaced_runs(fetch, task);
    add_run(fetch, task->index, task->shown_row, false);
}

static void on_marked(void *owner, const GError *error) {
    struct fetch *fetch = owner;
    if (error) {
        answer_outcome(fetch->exchange, error);
        return;
    }
    answer_json(fetch->exchange,
                json_pack("{so sI si sI sI sI sO}", "folder", bytes_to_json(fetch->path), "tasks",
                          (json_int_t)fetch->tasks, "total", (int)fetch->job.terms.task_count,
                          "files", (json_int_t)fetch->counts.files, "bytes",
                          (json_int_t)fetch->counts.bytes, "unchanged",
                          (json_int_t)fetch->counts.unchanged, "noted", fetch->noted));
}

static void next_batch(void *owner) {
    struct fetch *fetch = owner;
    /* A peer that stops waits for its workers, which must then be given no more. */
    if (!fetch->error && event_base_got_break(host_events(fetch->job.host)))
        fail_with(&fetch->error, HOST_ERROR_DOWN, "the peer is stopping; fetch after `souk up`");
    if (fetch->error || exchange_deserted(fetch->exchange)) {
        answer_outcome(fetch->exchange, fetch->error);
    } else if (fetch->next < fetch->job.terms.task_count) {
        g_array_set_size(fetch->batch, 0);
        job_visit_tasks(&fetch->job, fetch->next, BATCH_TASKS, add_task, fetch);
        fetch->next += BATCH_TASKS;
        files_work(fetch->files, write_batch, next_batch, fetch);
    } else if (fetch->csv) {
        host_mark_fetched(fetch->job.host, &fetch->job.id, fetch->job.progress.sequence, on_marked,
                          fetch);
    } else {
        on_marked(fetch, NULL);
    }
}

static void on_recipe(void *owner, const struct recipe *recipe, const GError *error) {
    struct fetch *fetch = owner;
    if (error)
        fetch->error = g_error_copy(error);
    else
        fetch->recipe = recipe_ref(recipe);
    if (!error && !fetch->outputs_only)
        fetch->csv = task_csv_new(fetch->path, recipe, &fetch->error);
    next_batch(fetch);
}

static bool open_folder(struct fetch *fetch) {
    if (!fetch->path || !g_path_is_absolute(fetch->path))
        return fail_with(&fetch->error, HOST_ERROR_INVALID, "\"folder\" must be an absolute path");
    if (g_mkdir_with_parents(fetch->path, 0777) == 0)
        fetch->folder = open(fetch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fetch->folder >= 0 ||
           fail_with_errno(&fetch->error, "cannot make the folder %s", fetch->path);
}

void post_fetch(struct exchange *exchange) {
    struct fetch *fetch = exchange->state = g_new(struct fetch, 1);
    exchange->free_state = fetch_free;
    *fetch = (struct fetch){
        .exchange = exchange,
        .files = host_files(exchange->host),
        .path = bytes_from_json(json_object_get(exchange->body, "folder")),
        .outputs_only = json_is_true(json_object_get(exchange->body, "outputs_only")),
        .folder = -1,
        .noted = json_array(),
        .batch = g_array_new(false, false, sizeof(struct fetched_task)),
        .written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    g_array_set_clear_func(fetch->batch, fetched_task_clear);
    if (!job_view_of(exchange, &fetch->job))
        return;
    if (!open_folder(fetch)) {
        next_batch(fetch);
        return;
    }
    const struct call *call = call_open(peer_env(host_peer(exchange->host)),
                                        (struct bytes){fetch->job.call, fetch->job.call_size});
    if (call)
        files_find_recipe(fetch->files, call, on_recipe, fetch);
    else
        answer_problem(exchange, HTTP_INTERNAL, "the job's record is damaged; see `souk doctor`");
    call_unref(call);
}

void post_fetched(struct exchange *exchange) {
    struct job_view job;
    if (!job_view_of(exchange, &job))
        return;
    /* A mark that is lost only keeps the results for longer, so nobody waits for its commit. */
    host_mark_fetched(exchange->host, &job.id, job.progress.sequence, NULL, NULL);
    answer_outcome(exchange, NULL);
}
