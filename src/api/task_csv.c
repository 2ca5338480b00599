#include "api/task_csv.h"

#include "api/task_json.h"
#include "api/values.h"
#include "files/store/disk.h"
#include "files/store/draft.h"
#include "util/table.h"

#include <inttypes.h>

enum { HEAD_BYTES_MAX = 64 * 1024 };

static const char *const own_headings[] = {
    "state",        "outcome",   "exit_status",       "signal",
    "seller",       "seller_id", "queue_s",           "execution_s",
    "permanence_s", "cpu_s",     "peak_memory_bytes", "note",
    NULL,
};

struct task_csv {
    char *path;
    struct file_draft draft;
    GString *rows;
    const struct recipe *recipe;
    uint32_t next_index;
};

G_GNUC_PRINTF(2, 3) static void add_cell(GPtrArray *cells, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(cells, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static void add_row(GString *out, GPtrArray *cells) {
    table_write_row(out, (const char *const *)cells->pdata, cells->len);
}

void task_csv_headings(GString *out, const struct recipe *recipe, const char *const *headings) {
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    add_cell(cells, "task");
    for (char **column = recipe->columns; *column; column++) {
        GString *name = g_string_new(*column);
        if (g_strv_contains(headings, *column) || strcmp(*column, "task") == 0)
            do
                g_string_prepend(name, "value_");
            while (g_strv_contains((const char *const *)recipe->columns, name->str));
        g_ptr_array_add(cells, g_string_free(name, false));
    }
    for (const char *const *heading = headings; *heading; heading++)
        add_cell(cells, "%s", *heading);
    add_row(out, cells);
}

/* tasks.csv is also a likely name for the user's own table of values. */
static bool may_replace(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    char head[HEAD_BYTES_MAX] = "";
    bool empty = !fgets(head, sizeof head, file);
    fclose(file);
    return empty || (strstr(head, "permanence_s") && strstr(head, "seller_id"));
}

struct task_csv *task_csv_new(int folder, const char *folder_path, const struct recipe *recipe,
                              GError **error) {
    g_autofree char *path = g_build_filename(folder_path, "tasks.csv", NULL);
    if (!may_replace(path)) {
        fail_with(error, SOUK_ERROR_FAILED,
                  "%s was not written by souk; move it, or fetch into another folder", path);
        return NULL;
    }
    struct task_csv *csv = g_new(struct task_csv, 1);
    *csv = (struct task_csv){
        .path = g_steal_pointer(&path),
        .rows = g_string_new(NULL),
        .recipe = recipe_ref(recipe),
    };
    task_csv_headings(csv->rows, recipe, own_headings);
    if (draft_open(&csv->draft, folder, "tasks.csv", 0666))
        return csv;
    fail_with_errno(error, "cannot write in %s", folder_path);
    task_csv_free(csv);
    return NULL;
}

void task_csv_free(struct task_csv *csv) {
    if (!csv)
        return;
    draft_clear(&csv->draft);
    g_free(csv->path);
    g_string_free(csv->rows, true);
    recipe_unref(csv->recipe);
    g_free(csv);
}

static void add_code(GPtrArray *cells, const struct result *result, enum outcome when) {
    g_ptr_array_add(cells, result->outcome == when ? g_strdup_printf("%u", result->code) : NULL);
}

static void add_seconds(GPtrArray *cells, int64_t duration_us) {
    add_cell(cells, "%.6f", (double)MAX(duration_us, 0) / SECOND_US);
}

static void add_result(GPtrArray *cells, const struct job_view *job, const struct task_view *task) {
    const struct result *result = &task->shown->result;
    json_auto_t *seller = peer_json_of_key(job->daemon, &task->shown->seller);
    add_cell(cells, "%s", outcome_name(result->outcome));
    add_code(cells, result, OUTCOME_EXITED);
    add_code(cells, result, OUTCOME_SIGNALLED);
    add_cell(cells, "%s", json_string_value(json_object_get(seller, "name")));
    add_cell(cells, "%s", json_string_value(json_object_get(seller, "id")));
    add_seconds(cells, task->shown->started_wall_us - job->progress.submitted_wall_us);
    add_seconds(cells, result->run_us);
    if (task->settled_wall_us)
        add_seconds(cells, task->settled_wall_us - job->progress.submitted_wall_us);
    else
        g_ptr_array_add(cells, NULL); /* It was stopped with its job. */
    add_seconds(cells, result->cpu_us);
    add_cell(cells, "%" PRIu64, result->peak_memory_bytes);
}

void task_csv_add(struct task_csv *csv, const struct job_view *job, const struct task_view *task) {
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    add_cell(cells, "%" PRIu64, task->number);
    size_t column_count = csv->recipe->column_count;
    for (size_t i = 0; i < column_count; i++)
        add_cell(cells, "%s", recipe_value(csv->recipe, csv->next_index, i));
    csv->next_index++;
    add_cell(cells, "%s", shown_state_name(task->state));
    if (task->shown)
        add_result(cells, job, task);
    g_ptr_array_set_size(cells, (int)(column_count + g_strv_length((char **)own_headings)));
    g_ptr_array_add(cells, task_note(task) ? g_strdup(task_note(task)) : task_failure(task));
    add_row(csv->rows, cells);
}

bool task_csv_write(struct task_csv *csv, bool last, GError **error) {
    struct bytes rows = {(const uint8_t *)csv->rows->str, csv->rows->len};
    bool written = disk_write(csv->draft.file, rows) && (!last || draft_publish(&csv->draft));
    g_string_truncate(csv->rows, 0);
    return written || fail_with_errno(error, "cannot write %s", csv->path);
}
