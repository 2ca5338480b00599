#include "emulator/study/task_rows.h"

#include "emulator/study/shard_files.h"
#include "util/table.h"

#include <errno.h>
#include <unistd.h>

enum { NUMBER_SIZE = 32, FLUSH_BYTES = 1 << 16 };

static const char *const columns[] = {"job",       "task",    "class",       "buyer",
                                      "seller",    "outcome", "measured",    "runs",
                                      "arrival_s", "queue_s", "execution_s", "permanence_s"};
static const char *const outcomes[] = {"unfinished", "succeeded", "failed", "expired", "refused"};

static char *path_of(const char *folder, size_t cell, uint32_t run) {
    return g_strdup_printf("%s/jobs/cell-%zu-run-%u.csv", folder, cell + 1, run + 1);
}

static void make_parent(const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    g_mkdir_with_parents(parent, 0777);
}

static const char *count_text(uint32_t index, char text[static NUMBER_SIZE]) {
    g_snprintf(text, NUMBER_SIZE, "%u", index);
    return text;
}

static const char *time_text(int64_t time_us, char text[static NUMBER_SIZE]) {
    g_snprintf(text, NUMBER_SIZE, "%" G_GINT64_FORMAT ".%06d", time_us / SECOND_US,
               (int)(time_us % SECOND_US));
    return text;
}

static void append_task(GString *out, const struct work_job *job, uint32_t index) {
    const struct work_task *task = &job->tasks[index];
    bool won = task->outcome == WORK_SUCCEEDED;
    char texts[9][NUMBER_SIZE];
    const char *cells[G_N_ELEMENTS(columns)] = {
        count_text(job->index + 1, texts[0]),
        count_text(index + 1, texts[1]),
        job->class->name,
        count_text(job->buyer + 1, texts[2]),
        task->winner != NO_HOST ? count_text(task->winner + 1, texts[3]) : NULL,
        outcomes[task->outcome],
        job->measured ? "true" : "false",
        count_text(task->runs_started, texts[4]),
        time_text(job->arrived_us, texts[5]),
        won ? time_text(task->started_us - job->arrived_us, texts[6]) : NULL,
        won ? time_text(task->ended_us - task->started_us, texts[7]) : NULL,
        won ? time_text(task->settled_us - job->arrived_us, texts[8]) : NULL,
    };
    table_write_row(out, cells, G_N_ELEMENTS(cells));
}

static void write_rows(FILE *file, const struct world *world) {
    g_autoptr(GString) out = g_string_new(NULL);
    table_write_row(out, columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < world->jobs->len; i++) {
        const struct work_job *job = world->jobs->pdata[i];
        for (uint32_t j = 0; j < job->task_count; j++) {
            append_task(out, job, j);
            if (out->len > FLUSH_BYTES) {
                fputs(out->str, file);
                g_string_truncate(out, 0);
            }
        }
    }
    fputs(out->str, file);
}

bool task_rows_write(const struct world *world, const char *folder, size_t cell, uint32_t run,
                     GError **error) {
    g_autofree char *path = path_of(folder, cell, run);
    make_parent(path);
    FILE *file = fopen(path, "we");
    if (file) {
        write_rows(file, world);
        bool written = !ferror(file);
        if (fclose(file) == 0 && written)
            return true;
    }
    return input_fail(error, "cannot write %s: %s", path, g_strerror(errno));
}

bool task_rows_gather(const struct study *study, const char *folder, char *const *sources,
                      GError **error) {
    for (size_t i = 0; i < study->cell_count; i++) {
        const struct cell *cell = &study->cells[i];
        for (uint32_t run = 0; run < cell->runs_in; run++) {
            g_autofree char *name = path_of(".", i, run);
            if (!shard_file_gather(name, folder, sources, error))
                return false;
        }
        for (uint32_t run = cell->runs_in; run < cell->runs_max; run++) {
            g_autofree char *path = path_of(folder, i, run);
            if (unlink(path) != 0)
                break;
        }
    }
    return true;
}
