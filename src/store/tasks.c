#include "store/tasks.h"

#include "store/sql.h"

G_STATIC_ASSERT(FATE_RUNNING == 0 && TASK_OPEN == 0 && TASK_FAILED == 2);
#define SELECT_TASKS(condition)                                                                    \
    "SELECT t.task, t.state, t.settled_us, r.row, t.state = 0 AND EXISTS (SELECT 1 FROM runs"      \
    " WHERE job = t.job AND task = t.task AND fate = 0), t.first_run, t.lineage"                   \
    " FROM tasks t LEFT JOIN runs r ON r.job = t.job AND r.task = t.task"                          \
    " AND r.run = t.shown_run"                                                                     \
    " WHERE t.job = ?1 AND t.task >= ?2 AND " condition

static void visit_tasks(store_cursor *found, stored_task_visitor *visit, void *owner) {
    while (sqlite3_step(found) == SQLITE_ROW)
        visit(owner, &(struct stored_task){
                         .index = (uint32_t)sqlite3_column_int64(found, 0),
                         .state = (enum task_state)sqlite3_column_int(found, 1),
                         .settled_wall_us = sqlite3_column_int64(found, 2),
                         .shown_run = store_column_bytes(found, 3),
                         .running = sqlite3_column_int(found, 4),
                         .first_run = (uint32_t)sqlite3_column_int64(found, 5),
                         .lineage = store_column_lineage(found, 6),
                     });
}

void store_visit_tasks(struct store *store, int64_t job, uint32_t from, uint32_t end,
                       stored_task_visitor *visit, void *owner) {
    g_autoptr(store_cursor) found =
        store_select(store, SELECT_TASKS("t.task < ?3 ORDER BY t.task"),
                     VALUES(value_integer(job), value_integer(from), value_integer(end)));
    visit_tasks(found, visit, owner);
}

void store_visit_failed_tasks(struct store *store, int64_t job, uint32_t from, uint32_t limit,
                              stored_task_visitor *visit, void *owner) {
    g_autoptr(store_cursor) found = store_select(
        store,
        SELECT_TASKS("t.task IN (SELECT task FROM tasks INDEXED BY tasks_failed"
                     " WHERE job = ?1 AND task >= ?2 AND state >= 2 ORDER BY task LIMIT ?3)"
                     " ORDER BY t.task"),
        VALUES(value_integer(job), value_integer(from), value_integer(limit)));
    visit_tasks(found, visit, owner);
}

int64_t store_tasks_end(struct store *store, int64_t job) {
    return store_number(store, "SELECT max(task) + 1 FROM tasks WHERE job = ?",
                        VALUES(value_integer(job)));
}

void store_visit_runs(struct store *store, int64_t job, uint32_t task, stored_run_visitor *visit,
                      void *owner) {
    g_autoptr(store_cursor) found =
        store_select(store, "SELECT row FROM runs WHERE job = ? AND task = ? ORDER BY run",
                     VALUES(value_integer(job), value_integer(task)));
    struct row row;
    while (sqlite3_step(found) == SQLITE_ROW)
        if (store_column_row(found, 0, &row))
            visit(owner, &row.run, store_column_bytes(found, 0));
}
