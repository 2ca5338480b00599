/* Writing a job's results into a folder, a batch of tasks at a time, off the event loop. */
#include "api/routes.h"
#include "api/task_csv.h"
#include "api/task_json.h"
#include "api/task_scan.h"
#include "files/named_streams.h"
#include "store/tasks.h"
#include "util/json_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { NOTES_SHOWN = 5 };

struct fetched_task {
    uint32_t index;
    GBytes *row;
    bool replaced; /* By a retry, so what an earlier fetch wrote of this run has to go. */
};

struct results_fetch {
    struct task_scan scan;
    bool outputs_only;
    char *path;
    int folder;
    GArray *batch;
    struct task_csv *csv;          /* NULL when outputs go straight into the folder... */
    GHashTable *written;           /* ...and these are their paths. */
    struct named_streams *streams; /* NULL if the job names none. */
    struct export_counts counts;
    uint64_t tasks;
    /* The size of the results in the batches so far, and how many tasks those were. */
    uint64_t listed_bytes, listed_tasks;
    uint64_t passed_bytes; /* Of the tasks that have been written or found unchanged. */
    json_t *noted;         /* The first few tasks with a note. */
};

static void fetched_task_clear(void *task) {
    g_bytes_unref(((struct fetched_task *)task)->row);
}

static void fetch_free(void *state) {
    struct results_fetch *fetch = state;
    task_csv_free(fetch->csv);
    named_streams_free(fetch->streams);
    task_scan_clear(&fetch->scan);
    if (fetch->folder >= 0)
        close(fetch->folder);
    g_array_unref(fetch->batch);
    g_hash_table_unref(fetch->written);
    json_decref(fetch->noted);
    g_free(fetch->path);
    g_free(fetch);
}

static void claim_path(void *owner, const struct output *output) {
    struct results_fetch *fetch = owner;
    if (output->kind != ENTRY_FOLDER && !g_hash_table_add(fetch->written, g_strdup(output->path)) &&
        !fetch->scan.error)
        fail_with(&fetch->scan.error, SOUK_ERROR_FAILED,
                  "several tasks made '%s'; `souk fetch %.12s DIR` keeps them apart", output->path,
                  id_to_text(&fetch->scan.job.id, (char[ID_TEXT_SIZE]){0}));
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

static bool add_named_streams(struct results_fetch *fetch, uint32_t index,
                              const struct run_row *run) {
    struct task task;
    if (!fetch->streams)
        return true;
    if (!recipe_expand(fetch->scan.recipe, index, &task, &fetch->scan.error))
        return false;
    for (char **name = task.stream_names; name < task.stream_names + STREAM_COUNT; name++)
        if (fetch->csv && *name && is_reserved(*name))
            g_clear_pointer(name, g_free);
    bool added = named_streams_add(fetch->streams, &run->result, run->ended_wall_us,
                                   task.stream_names, &fetch->scan.error);
    task_clear(&task);
    return added;
}

static uint64_t size_of(const struct result *result) {
    return result->file_bytes + result->manifest.size;
}

static void write_task(struct results_fetch *fetch, const struct fetched_task *task) {
    struct run_row run = task_scan_run(task->row);
    struct files *files = fetch->scan.files;
    const struct public_key *buyer = &fetch->scan.job.buyer;
    GError **error = &fetch->scan.error;
    char name[24];
    g_snprintf(name, sizeof name, "%" PRIu64, recipe_task_number(fetch->scan.recipe, task->index));
    if (!task->replaced && !add_named_streams(fetch, task->index, &run))
        return;
    if (task->replaced)
        export_withdraw(files, buyer, &run.result, run.ended_wall_us, fetch->folder, name);
    else if (fetch->csv)
        export_task(files, buyer, &run.result, run.ended_wall_us, fetch->folder, name,
                    &fetch->counts, error);
    else if (export_list(files, buyer, &run.result, claim_path, fetch, error) && !*error)
        export_outputs(files, buyer, &run.result, fetch->folder, &fetch->counts, error);
    fetch->tasks += !task->replaced;
    fetch->passed_bytes += task->replaced ? 0 : size_of(&run.result);
    fetch->counts.done_bytes = fetch->passed_bytes;
}

static void write_batch(void *owner, bool last) {
    struct results_fetch *fetch = owner;
    GError **error = &fetch->scan.error;
    for (unsigned i = 0; i < fetch->batch->len && !*error; i++)
        write_task(fetch, &g_array_index(fetch->batch, struct fetched_task, i));
    g_array_set_size(fetch->batch, 0);
    if (last && fetch->streams && !*error)
        named_streams_write(fetch->streams, fetch->folder, fetch->written, &fetch->counts, error);
    if (fetch->csv && !*error)
        task_csv_write(fetch->csv, last, error);
}

static void add_run(struct results_fetch *fetch, uint32_t index, struct bytes row, bool replaced) {
    struct fetched_task fetched = {index, g_bytes_new(row.data, row.size), replaced};
    g_array_append_val(fetch->batch, fetched);
}

struct retried_task {
    struct results_fetch *fetch;
    const struct task_view *task;
};

static void add_run_if_replaced(void *owner, const struct run_row *run, struct bytes encoded) {
    const struct retried_task *retried = owner;
    const struct task_view *task = retried->task;
    if (run->run < task->first_run && run->run != task->shown->run && run->has_result)
        add_run(retried->fetch, task->index, encoded, true);
}

static void add_task(void *owner, const struct job_view *job, const struct task_view *task) {
    struct results_fetch *fetch = owner;
    if (fetch->csv)
        task_csv_add(fetch->csv, job, task);
    if (task_note(task) && json_array_size(fetch->noted) < NOTES_SHOWN)
        append_task_json(fetch->noted, job, task);
    if (!task->shown || (task->discredited && !fetch->csv))
        return;
    if (fetch->csv && task->first_run > 0)
        store_visit_runs(daemon_store(job->daemon), job->number, task->index, add_run_if_replaced,
                         &(struct retried_task){fetch, task});
    add_run(fetch, task->index, task->shown_row, false);
    fetch->listed_bytes += size_of(&task->shown->result);
    fetch->listed_tasks++;
}

static void on_marked(void *owner, const GError *error) {
    struct results_fetch *fetch = owner;
    if (error) {
        answer_outcome(fetch->scan.exchange, error);
        return;
    }
    answer_json(fetch->scan.exchange,
                json_pack("{so sI si sI sI sI sO}", "folder", bytes_to_json(fetch->path), "tasks",
                          (json_int_t)fetch->tasks, "total", (int)fetch->scan.job.terms.task_count,
                          "files", (json_int_t)fetch->counts.files, "bytes",
                          (json_int_t)fetch->counts.bytes, "unchanged",
                          (json_int_t)fetch->counts.unchanged, "noted", fetch->noted));
}

static void finish(void *owner) {
    struct results_fetch *fetch = owner;
    const struct job_view *job = &fetch->scan.job;
    if (fetch->csv)
        commands_mark_fetched(daemon_commands(job->daemon), &job->id, job->progress.sequence,
                              on_marked, fetch);
    else
        on_marked(fetch, NULL);
}

static bool open_folder(struct results_fetch *fetch) {
    if (!fetch->path || !g_path_is_absolute(fetch->path))
        return fail_with(&fetch->scan.error, SOUK_ERROR_INVALID,
                         "\"folder\" must be an absolute path");
    if (g_mkdir_with_parents(fetch->path, 0777) == 0)
        fetch->folder = open(fetch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fetch->folder >= 0 ||
           fail_with_errno(&fetch->scan.error, "cannot make the folder %s", fetch->path);
}

/* Tasks are read a batch at a time, so the rest are taken to be like those read so far. */
static struct byte_progress measure(void *exchange) {
    const struct results_fetch *fetch = ((const struct exchange *)exchange)->state;
    const struct job_progress *progress = &fetch->scan.job.progress;
    uint64_t settled = progress->succeeded + progress->failed, total = fetch->listed_bytes;
    if (fetch->listed_tasks > 0 && settled > fetch->listed_tasks)
        total += fetch->listed_bytes / fetch->listed_tasks * (settled - fetch->listed_tasks);
    return (struct byte_progress){fetch->counts.done_bytes, total};
}

static void begin(void *owner) {
    struct results_fetch *fetch = owner;
    struct task_scan *scan = &fetch->scan;
    if (recipe_names_streams(scan->recipe))
        fetch->streams = named_streams_new(scan->files, &scan->job.buyer);
    if (open_folder(fetch) && !fetch->outputs_only)
        fetch->csv = task_csv_new(fetch->folder, fetch->path, scan->recipe, &scan->error);
}

void post_fetch(struct exchange *exchange) {
    static const struct task_scan_steps steps = {begin, add_task, write_batch, finish};
    struct results_fetch *fetch = exchange->state = g_new(struct results_fetch, 1);
    exchange->free_state = fetch_free;
    *fetch = (struct results_fetch){
        .path = bytes_from_json(json_object_get(exchange->body, "folder")),
        .outputs_only = json_is_true(json_object_get(exchange->body, "outputs_only")),
        .folder = -1,
        .noted = json_array(),
        .batch = g_array_new(false, false, sizeof(struct fetched_task)),
        .written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    g_array_set_clear_func(fetch->batch, fetched_task_clear);
    exchange_start_meter(exchange, TRANSFER_WRITING_RESULTS, measure);
    task_scan_start(&fetch->scan, exchange, &steps);
}

void post_fetched(struct exchange *exchange) {
    struct job_view job;
    if (!job_view_of(exchange, &job))
        return;
    /* A mark that is lost only keeps the results for longer, so nobody waits for its commit. */
    commands_mark_fetched(daemon_commands(exchange->daemon), &job.id, job.progress.sequence, NULL,
                          NULL);
    answer_outcome(exchange, NULL);
}
