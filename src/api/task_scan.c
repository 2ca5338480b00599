#include "api/task_scan.h"

#include "files/export.h"
#include "store/jobs.h"

enum { BATCH_TASKS = 512 };

static void write_batch(void *owner) {
    struct task_scan *scan = owner;
    scan->steps->write(scan->exchange->state, scan->next >= scan->job.terms.task_count);
}

static void next_batch(void *owner) {
    struct task_scan *scan = owner;
    struct exchange *exchange = scan->exchange;
    /* A peer that stops waits for its workers, which must then be given no more. */
    if (!scan->error && event_base_got_break(daemon_events(scan->job.daemon)))
        fail_with(&scan->error, SOUK_ERROR_DOWN, "the peer is stopping; fetch after `souk up`");
    if (scan->error || exchange_deserted(exchange)) {
        answer_outcome(exchange, scan->error);
    } else if (scan->next < scan->job.terms.task_count) {
        job_visit_tasks(&scan->job, scan->next, BATCH_TASKS, scan->steps->visit, exchange->state);
        scan->next += BATCH_TASKS;
        /* The tasks of a job that is gone look as if they had never started. */
        if (store_job_number(exchange->store, &scan->job.id) == scan->job.number)
            files_work(scan->files, write_batch, next_batch, scan);
        else
            answer_problem(exchange, HTTP_NOTFOUND, "the job was forgotten while it was fetched");
    } else {
        scan->steps->finish(exchange->state);
    }
}

static void on_recipe(void *owner, const struct recipe *recipe, const GError *error) {
    struct task_scan *scan = owner;
    if (error) {
        scan->error = g_error_copy(error);
    } else {
        scan->recipe = recipe_ref(recipe);
        scan->steps->begin(scan->exchange->state);
    }
    next_batch(scan);
}

void task_scan_start(struct task_scan *scan, struct exchange *exchange,
                     const struct task_scan_steps *steps) {
    *scan = (struct task_scan){
        .exchange = exchange, .steps = steps, .files = daemon_files(exchange->daemon)};
    if (!job_view_of(exchange, &scan->job))
        return;
    const struct call *call = call_open(peer_env(daemon_peer(exchange->daemon)),
                                        (struct bytes){scan->job.call, scan->job.call_size});
    if (call)
        files_find_recipe(scan->files, call, on_recipe, scan);
    else
        answer_problem(exchange, HTTP_INTERNAL, "the job's record is damaged; see `souk doctor`");
    call_unref(call);
}

void task_scan_clear(struct task_scan *scan) {
    recipe_unref(scan->recipe);
    g_clear_error(&scan->error);
}

struct run_row task_scan_run(GBytes *row) {
    struct bytes encoded;
    encoded.data = g_bytes_get_data(row, &encoded.size);
    struct row decoded;
    row_decode(encoded, &decoded);
    return decoded.run;
}
