#include "api/delivery_view.h"

bool delivery_pending(const struct job_view *job) {
    return *job->terms.destination &&
           store_number(host_store(job->host),
                        "SELECT pending_deliveries FROM totals WHERE job = ?",
                        VALUES(value_integer(job->number))) > 0;
}

json_t *delivery_json(const struct job_view *job) {
    if (!*job->terms.destination || !public_key_equal(&job->buyer, &host_identity(job->host)->key))
        return json_null();
    g_autoptr(store_cursor) row =
        store_select(host_store(job->host),
                     "SELECT pending_deliveries, refused_deliveries, (SELECT error FROM deliveries"
                     " INDEXED BY deliveries_troubled WHERE job = ?1 AND error NOT NULL)"
                     " FROM totals WHERE job = ?1",
                     VALUES(value_integer(job->number)));
    sqlite3_step(row);
    return json_pack("{ss si si ss?}", "host", job->terms.destination, "pending",
                     sqlite3_column_int(row, 0), "refused", sqlite3_column_int(row, 1), "error",
                     sqlite3_column_text(row, 2));
}

bool delivery_troubled(const struct job_view *job) {
    json_auto_t *delivery = delivery_json(job);
    return json_is_string(json_object_get(delivery, "error"));
}
