#include "api/delivery_view.h"

static store_cursor *select_for(const struct job_view *job, const char *sql) {
    store_cursor *found = store_query(host_store(job->host), sql);
    sqlite3_bind_int64(found, 1, job->number);
    return found;
}

static bool finds(const struct job_view *job, const char *sql) {
    if (!*job->terms.destination)
        return false;
    g_autoptr(store_cursor) found = select_for(job, sql);
    return sqlite3_step(found) == SQLITE_ROW;
}

/* Asked after each delivery, so it starts from the end where refused ones do not pile up. */
bool delivery_pending(const struct job_view *job) {
    return finds(job, "SELECT 1 FROM deliveries WHERE job = ? AND +due_us NOT NULL"
                      " ORDER BY run DESC");
}

bool delivery_troubled(const struct job_view *job) {
    return finds(job, "SELECT 1 FROM deliveries WHERE job = ? AND error NOT NULL");
}

json_t *delivery_json(const struct job_view *job) {
    if (!*job->terms.destination || !public_key_equal(&job->buyer, &host_identity(job->host)->key))
        return json_null();
    g_autoptr(store_cursor) row =
        select_for(job, "SELECT count(due_us), count(*) - count(due_us), max(error) FROM deliveries"
                        " WHERE job = ?");
    sqlite3_step(row);
    return json_pack("{ss si si ss?}", "host", job->terms.destination, "pending",
                     sqlite3_column_int(row, 0), "refused", sqlite3_column_int(row, 1), "error",
                     sqlite3_column_text(row, 2));
}
