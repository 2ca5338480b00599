#include "api/attachment.h"

#include "api/job_view.h"

static void on_cancelled(void *owner, const GError *error) {
    (void)owner;
    if (error)
        g_warning("cannot cancel a job whose client has gone: %s", error->message);
}

static void cancel_if_unsettled(struct host *host, const struct id *id) {
    int64_t number = store_number(host_store(host), "SELECT number FROM jobs WHERE id = ?",
                                  VALUES(value_id(id)));
    struct job_view job;
    if (job_view_load(host, number, &job) && job.progress.state == JOB_OPEN &&
        job.progress.succeeded + job.progress.failed < job.terms.task_count)
        host_command(host, id, COMMAND_CANCEL, on_cancelled, NULL);
}

static void on_closed(struct evhttp_connection *connection, void *owner) {
    struct api *api = owner;
    g_autoptr(GArray) jobs = g_array_ref(g_hash_table_lookup(api->attached, connection));
    g_hash_table_remove(api->attached, connection);
    evhttp_connection_set_closecb(connection, NULL, NULL);
    for (unsigned i = 0; i < jobs->len; i++)
        cancel_if_unsettled(api->host, &g_array_index(jobs, struct id, i));
}

void attach_job(struct exchange *exchange, const struct id *job) {
    struct evhttp_connection *connection = evhttp_request_get_connection(exchange->request);
    GArray *jobs = g_hash_table_lookup(exchange->api->attached, connection);
    if (!jobs) {
        jobs = g_array_new(false, false, sizeof *job);
        g_hash_table_insert(exchange->api->attached, connection, jobs);
        evhttp_connection_set_closecb(connection, on_closed, exchange->api);
    }
    g_array_append_vals(jobs, job, 1);
}

void detach_jobs(struct api *api) {
    GHashTableIter each;
    g_hash_table_iter_init(&each, api->attached);
    for (void *connection; g_hash_table_iter_next(&each, &connection, NULL);)
        evhttp_connection_set_closecb(connection, NULL, NULL);
    g_hash_table_remove_all(api->attached);
}
