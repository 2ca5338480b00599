#include "daemon/deliveries.h"

#include "files/export.h"

enum { DELIVERIES_AT_ONCE = 4 };
#define RETRY_US MINUTE_US

struct delivery {
    struct host *host; /* NULL while the place is free. */
    int64_t job, task;
    struct id id;
};

struct deliveries {
    struct alarm alarm;
    struct delivery active[DELIVERIES_AT_ONCE];
};

void deliveries_wake(struct host *host) {
    alarm_set(&host->deliveries->alarm, 0);
}

/* Only now has the table stopped offering this row. */
static void on_recorded(void *owner) {
    struct delivery *delivery = owner;
    struct host *host = g_steal_pointer(&delivery->host);
    deliveries_wake(host);
    if (host->listener)
        host->listener(host->listener_owner, &delivery->id);
}

static void on_delivered(void *owner, const GError *error) {
    struct delivery *delivery = owner;
    struct host *host = delivery->host;
    struct value job = value_integer(delivery->job), task = value_integer(delivery->task);
    char digits[ID_TEXT_SIZE];
    if (error) {
        bool final = g_error_matches(error, FILES_ERROR, FILES_ERROR_INVALID);
        g_warning("a result of job %.*s was not delivered: %s", SHORT_ID_DIGITS,
                  id_to_text(&delivery->id, digits), error->message);
        store_write(host->store,
                    "UPDATE deliveries SET due_us = ?, error = ? WHERE job = ? AND task = ?",
                    VALUES(final ? value_null() : value_integer(g_get_real_time() + RETRY_US),
                           value_text(error->message), job, task));
    } else {
        store_write(host->store, "DELETE FROM deliveries WHERE job = ? AND task = ?",
                    VALUES(job, task));
    }
    store_then(host->store, on_recorded, delivery, NULL);
    host_wake(host);
}

/* NULL if there is none, or if this one is under way. */
static struct delivery *free_place(struct deliveries *deliveries, int64_t job, int64_t task) {
    struct delivery *place = NULL;
    for (size_t i = 0; i < DELIVERIES_AT_ONCE; i++) {
        struct delivery *delivery = &deliveries->active[i];
        if (!delivery->host)
            place = delivery;
        else if (delivery->job == job && delivery->task == task)
            return NULL;
    }
    return place;
}

static void start(struct host *host, store_cursor *due) {
    int64_t number = sqlite3_column_int64(due, 1), task = sqlite3_column_int64(due, 2);
    struct delivery *delivery = free_place(host->deliveries, number, task);
    struct row job, run;
    if (!delivery || !store_column_row(due, 3, &job) || !store_column_row(due, 4, &run))
        return;
    const struct call *call = call_open(peer_env(host->peer), job.job.call);
    if (!call)
        return;
    *delivery = (struct delivery){host, number, task, call->id};
    files_deliver(host->files, (const char *)sqlite3_column_text(due, 5), call, run.run.task,
                  &run.run.result, on_delivered, delivery);
    call_unref(call);
}

static void on_alarm(void *owner) {
    struct host *host = owner;
    g_autoptr(store_cursor) due =
        store_select(host->store,
                     "SELECT due_us, job, task, jobs.row, runs.row, deliver FROM deliveries"
                     " CROSS JOIN tasks USING (job, task) CROSS JOIN runs USING (job, task)"
                     " CROSS JOIN jobs ON number = job"
                     " WHERE due_us >= 0 AND run = shown_run ORDER BY due_us LIMIT ?",
                     VALUES(value_integer(2 * DELIVERIES_AT_ONCE)));
    while (sqlite3_step(due) == SQLITE_ROW) {
        /* A longer wait than any that is ever set means that the clock has stepped back. */
        int64_t wait_us = sqlite3_column_int64(due, 0) - g_get_real_time();
        if (wait_us > 0 && wait_us <= RETRY_US) {
            alarm_set(&host->deliveries->alarm, wait_us);
            return;
        }
        start(host, due);
    }
}

void deliveries_open(struct host *host) {
    host->deliveries = g_new0(struct deliveries, 1);
    alarm_init(&host->deliveries->alarm, host->events, on_alarm, host);
    deliveries_wake(host);
}

void deliveries_close(struct host *host) {
    if (host->deliveries)
        alarm_clear(&host->deliveries->alarm);
    g_clear_pointer(&host->deliveries, g_free);
}
