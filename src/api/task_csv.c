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
    struct value_columns *columns;
};

struct value_columns {
    const struct recipe *recipe;
    GPtrArray *names;
    GHashTable *places; /* From a name to its place in a row, where the task's name has place 0. */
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

struct value_columns *value_columns_new(const struct recipe *recipe) {
    struct value_columns *columns = g_new(struct value_columns, 1);
    *columns = (struct value_columns){recipe, g_ptr_array_new(),
                                      g_hash_table_new(g_str_hash, g_str_equal)};
    for (uint32_t step = 0; step < MAX(recipe->step_count, 1); step++) {
        const struct recipe *own = recipe->graph ? recipe->steps[step].recipe : recipe;
        /* Past the limit, a table would grow with the square of the number of steps. */
        for (char **name = own->columns; *name && columns->names->len < RECIPE_COLUMNS_MAX; name++)
            if (!g_hash_table_contains(columns->places, *name)) {
                g_ptr_array_add(columns->names, *name);
                g_hash_table_insert(columns->places, *name, GUINT_TO_POINTER(columns->names->len));
            }
    }
    return columns;
}

void value_columns_free(struct value_columns *columns) {
    if (!columns)
        return;
    g_ptr_array_unref(columns->names);
    g_hash_table_unref(columns->places);
    g_free(columns);
}

GPtrArray *value_columns_start_row(const struct value_columns *columns, uint32_t index) {
    GPtrArray *cells = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(cells, recipe_task_name(columns->recipe, index));
    g_ptr_array_set_size(cells, 1 + (int)columns->names->len);
    uint32_t own_index;
    const struct recipe *own = recipe_of_task(columns->recipe, index, &own_index);
    for (size_t i = 0; i < own->column_count; i++) {
        unsigned place = GPOINTER_TO_UINT(g_hash_table_lookup(columns->places, own->columns[i]));
        if (place > 0 && !cells->pdata[place])
            cells->pdata[place] = g_strdup(recipe_value(own, own_index, i));
    }
    return cells;
}

void value_columns_write_headings(const struct value_columns *columns, GString *out,
                                  const char *const *headings) {
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    add_cell(cells, "task");
    for (unsigned i = 0; i < columns->names->len; i++) {
        GString *name = g_string_new(columns->names->pdata[i]);
        if (g_strv_contains(headings, name->str) || strcmp(name->str, "task") == 0)
            do
                g_string_prepend(name, "value_");
            while (g_hash_table_contains(columns->places, name->str));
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
        .columns = value_columns_new(recipe),
    };
    value_columns_write_headings(csv->columns, csv->rows, own_headings);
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
    value_columns_free(csv->columns);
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
    g_autoptr(GPtrArray) cells = value_columns_start_row(csv->columns, task->index);
    unsigned note_place = cells->len + g_strv_length((char **)own_headings) - 1;
    add_cell(cells, "%s", shown_state_name(task->state));
    if (task->shown && !task_is_reused(task))
        add_result(cells, job, task);
    g_ptr_array_set_size(cells, (int)note_place);
    const char *note = task_is_reused(task) ? "reused" : task_note(task);
    g_ptr_array_add(cells, note ? g_strdup(note) : task_failure(task));
    add_row(csv->rows, cells);
}

bool task_csv_write(struct task_csv *csv, bool last, GError **error) {
    struct bytes rows = {(const uint8_t *)csv->rows->str, csv->rows->len};
    bool written = disk_write(csv->draft.file, rows) && (!last || draft_publish(&csv->draft));
    g_string_truncate(csv->rows, 0);
    return written || fail_with_errno(error, "cannot write %s", csv->path);
}
