/* The state of jobs, and the commands that change it. */
#include "store/jobs.h"
#include "api/attachment.h"
#include "api/routes.h"
#include "api/task_json.h"
#include "api/values.h"
#include "job/wait_text.h"
#include "store/delivery_queue.h"
#include "store/tasks.h"
#include "store/totals.h"

enum { JOBS_PAGE = 500, FAILURES_SHOWN = 5, WAIT_MS_MAX = 60 * 1000, FORGET_WAIT_MS = 3000 };
#define STALL_US SECOND_US
#define SURVEY_PAUSE_US (10 * SECOND_US)

static json_t *counts_json(const struct job_view *job) {
    const struct job_progress *progress = &job->progress;
    bool open = progress->state == JOB_OPEN;
    int total = (int)job->terms.task_count, running = open ? (int)progress->running : 0;
    int rest = total - running - (int)progress->succeeded - (int)progress->failed;
    return json_pack("{si si si si si si}", "total", total, "queued", open ? rest : 0, "running",
                     running, "succeeded", (int)progress->succeeded, "failed",
                     (int)progress->failed, "stopped", open ? 0 : rest);
}

static json_t *summary_json(const struct job_view *job) {
    const struct job_progress *progress = &job->progress;
    bool ended = progress->state != JOB_OPEN;
    json_t *json = json_pack(
        "{so sI ss ss ss sb so so so sI sI}", "id", id_json(&job->id), "number",
        (json_int_t)job->number, "name", job->terms.name, "executable", job->terms.executable,
        "state", shown_state_name(job_shown_state(job)), "finished", ended, "submitted",
        time_json(progress->submitted_wall_us), "ended",
        time_json(ended ? progress->ended_wall_us : 0), "tasks", counts_json(job), "paid",
        (json_int_t)progress->paid, "greatest_cost", (json_int_t)terms_budget(&job->terms));
    json_object_update_new(
        json, mean_times_json(store_job_times(daemon_store(job->daemon), job->number)));
    return json;
}

/* Why a job waits that no seller has declined, going by what is known of the sellers. */
static json_t *sellers_words(struct daemon *daemon) {
    g_autoptr(GPtrArray) profiles = peer_directory_list(daemon_directory(daemon));
    unsigned selling = 0;
    const struct profile *resting = NULL;
    for (unsigned i = 0; i <= profiles->len; i++) {
        const struct profile *peer =
            i < profiles->len ? profiles->pdata[i] : peer_directory_self(daemon_directory(daemon));
        bool present = peer->online || i == profiles->len;
        if (present && peer->selling == SELLING_ON)
            selling++;
        else if (peer->slots > 0)
            resting = peer;
    }
    if (selling > 0)
        return json_sprintf("no slot is free yet on the %u known seller%s", selling,
                            selling == 1 ? "" : "s");
    if (resting)
        return json_sprintf("no known seller is selling now (%s is %s); see `souk peers`",
                            resting->name, profile_state(resting));
    return json_string("no seller is known; start one with `souk up --sell`, or sell here with "
                       "`souk config set sell yes`");
}

/* Only a job's buyer delivers its results. */
static bool delivers_here(const struct job_view *job) {
    return *job->terms.destination &&
           public_key_equal(&job->buyer, &daemon_identity(job->daemon)->key);
}

static struct delivery_counts count_deliveries(const struct job_view *job) {
    return delivers_here(job) ? store_count_deliveries(daemon_store(job->daemon), job->number)
                              : (struct delivery_counts){0};
}

/* Why the last try for some result failed, or NULL. */
static char *delivery_error(const struct job_view *job) {
    return delivers_here(job) ? store_delivery_error(daemon_store(job->daemon), job->number) : NULL;
}

static json_t *delivery_json(const struct job_view *job) {
    if (!delivers_here(job))
        return json_null();
    struct delivery_counts counts = count_deliveries(job);
    g_autofree char *error = delivery_error(job);
    return json_pack("{ss sI sI ss?}", "host", job->terms.destination, "pending",
                     (json_int_t)counts.pending, "refused", (json_int_t)counts.refused, "error",
                     error);
}

static json_t *delivery_words(const struct job_view *job) {
    g_autofree char *error = delivery_error(job);
    if (!error || count_deliveries(job).pending == 0)
        return json_null();
    return json_sprintf("cannot deliver to %s (%s); trying every minute, or at `souk retry`",
                        job->terms.destination, error);
}

static json_t *waiting_json(const struct job_view *job, const struct transfer_report *transfer) {
    const struct job_progress *progress = &job->progress;
    if (progress->state != JOB_OPEN)
        return delivery_words(job);
    if (job->cancelling && progress->waiting.cause == WAIT_KEEPER_SILENT)
        return json_string("it will be cancelled as soon as its keeper answers; `souk take-back` "
                           "ends it here");
    if (transfer->stage != TRANSFER_NONE) {
        g_autofree char *words = transfer_wait_text(transfer);
        return json_string(words);
    }
    if (progress->waiting.cause != WAIT_NONE) {
        json_auto_t *keeper = peer_json_of_key(job->daemon, &job->keeper);
        const char *name = json_string_value(json_object_get(keeper, "name"));
        g_autofree char *words = wait_text(&progress->waiting, &job->terms,
                                           daemon_vocabulary(job->daemon), name ? name : "a peer");
        return json_string(words);
    }
    if (progress->running > 0 || progress->succeeded + progress->failed == job->terms.task_count)
        return json_null();
    /* Sellers dial the keeper, so one that is not known to be reachable may get none. */
    const struct profile *own = peer_directory_self(daemon_directory(job->daemon));
    if (!own->reachable && own->selling != SELLING_ON &&
        public_key_equal(&job->keeper, &own->contact.key))
        return json_string("it is kept here, where sellers cannot connect; submit it with --keeper "
                           "and a reachable peer that you trust");
    return sellers_words(job->daemon);
}

static json_t *status_json(const struct job_view *job, int64_t first_tasks) {
    json_t *json = summary_json(job), *failures = json_array();
    g_autofree char *failure = job_view_failure(job);
    json_object_set_new(json, "failure", failure ? json_string(failure) : json_null());
    json_object_set_new(json, "delivery", delivery_json(job));
    job_visit_failures(job, 0, FAILURES_SHOWN, append_task_json, failures);
    if (first_tasks > 0) {
        json_t *tasks = json_array();
        job_visit_tasks(job, 0, first_tasks, append_task_with_output, tasks);
        json_object_set_new(json, "first_tasks", tasks);
    }
    struct store *store = daemon_store(job->daemon);
    json_object_set_new(json, "started_below", json_integer(store_tasks_end(store, job->number)));
    int64_t overspent = store_job_overspend(store, &job->id);
    json_object_set_new(json, "overspent",
                        json_integer(overspent + (int64_t)job->progress.overspent));
    struct transfer_report transfer = {.stage = TRANSFER_NONE};
    if (job->progress.state == JOB_OPEN)
        transfer = peer_transfer(daemon_peer(job->daemon), &job->id);
    json_object_set_new(json, "transfer", transfer_json(&transfer));
    bool kept_here = public_key_equal(&job->keeper, &daemon_identity(job->daemon)->key);
    json_object_update_new(
        json, json_pack("{sI so so so sb so so}", "sequence", (json_int_t)job->progress.sequence,
                        "waiting", waiting_json(job, &transfer), "failures", failures, "keeper",
                        peer_json_of_key(job->daemon, &job->keeper), "may_sleep",
                        !kept_here && job->handover == HANDOVER_KEPT && !job_view_needs_buyer(job),
                        "buyer", peer_json_of_key(job->daemon, &job->buyer), "terms",
                        terms_json(&job->terms)));
    return json;
}

/* Sellers do not announce a pause or a crash, so a job that has stalled has them asked. */
static bool needs_survey(struct handler_context *context, const struct job_view *job) {
    const struct job_progress *progress = &job->progress;
    int64_t now_us = g_get_monotonic_time();
    if (progress->state != JOB_OPEN || progress->running > 0 ||
        progress->waiting.cause != WAIT_NONE ||
        g_get_real_time() - progress->submitted_wall_us < STALL_US ||
        now_us - context->surveyed_us < SURVEY_PAUSE_US)
        return false;
    context->surveyed_us = now_us;
    return true;
}

static done_callback on_changed;

void get_job(struct exchange *exchange) {
    int64_t wait_ms = 0, after = INT64_MAX, first_tasks = 0;
    struct job_view job;
    if (!exchange_number(exchange, "wait_ms", WAIT_MS_MAX, &wait_ms) ||
        !exchange_number(exchange, "first_tasks", TASKS_PAGE, &first_tasks) ||
        !exchange_number(exchange, "after", INT64_MAX, &after) || !job_view_of(exchange, &job))
        return;
    bool news = job.progress.sequence > (uint64_t)after ||
                (job.progress.state != JOB_OPEN && count_deliveries(&job).pending == 0);
    if (!news && wait_ms > 0 && !exchange->timed_out)
        exchange_await_change(exchange, wait_ms, get_job);
    else if (!news && needs_survey(exchange->context, &job))
        peer_directory_survey(daemon_directory(exchange->daemon), on_changed, exchange);
    else
        answer_json(exchange, status_json(&job, first_tasks));
}

/* A request that copies no files itself waits for those of its job. */
void get_transfer(struct exchange *exchange) {
    const struct exchange *tagged = open_exchanges_find(exchange->open, exchange->word);
    struct transfer_report transfer = {.stage = TRANSFER_NONE};
    if (tagged)
        transfer = tagged->meter ? tagged->transfer
                                 : peer_transfer(daemon_peer(exchange->daemon), &tagged->job);
    answer_json(exchange, json_pack("{so}", "transfer", transfer_json(&transfer)));
}

void get_jobs(struct exchange *exchange) {
    struct job_filter filter = {.kept_for_others = exchange_query(exchange, "kept"),
                                .only_unfinished = exchange_query(exchange, "open"),
                                .before_number = INT64_MAX,
                                .limit = JOBS_PAGE};
    if (!exchange_number(exchange, "before", INT64_MAX, &filter.before_number) ||
        !exchange_number(exchange, "limit", JOBS_PAGE, &filter.limit))
        return;
    g_autoptr(GArray) numbers = store_list_jobs(exchange->store, &filter);
    json_t *jobs = json_array();
    struct job_view job;
    for (guint i = 0; i < numbers->len; i++)
        if (job_view_load(exchange->daemon, g_array_index(numbers, int64_t, i), &job))
            json_array_append_new(jobs, summary_json(&job));
    answer_json(exchange, jobs);
}

void get_description(struct exchange *exchange) {
    struct job_view job;
    if (job_view_of(exchange, &job))
        answer_json(exchange, json_pack("{so si so so}", "id", id_json(&job.id), "tasks",
                                        (int)job.terms.task_count, "job", job_description(&job),
                                        "terms", terms_json(&job.terms)));
}

static void on_changed(void *owner, const GError *error) {
    struct exchange *exchange = owner;
    if (error || exchange_deserted(exchange))
        answer_outcome(exchange, error);
    else
        get_job(exchange);
}

/* A job that is kept here ends within moments, once its sellers have delivered what it printed. */
static void await_cancelled(struct exchange *exchange) {
    struct job_view job;
    if (!job_view_of(exchange, &job))
        return;
    if (job.progress.state == JOB_OPEN && !exchange->timed_out) {
        exchange_await_change(exchange, WAIT_MS_MAX, await_cancelled);
    } else {
        exchange_reset_patience(exchange);
        get_job(exchange);
    }
}

static void on_cancelled_here(void *exchange, const GError *error) {
    if (error || exchange_deserted(exchange))
        answer_outcome(exchange, error);
    else
        await_cancelled(exchange);
}

void post_cancel(struct exchange *exchange) {
    struct job_view job;
    if (!job_view_of(exchange, &job))
        return;
    bool kept_here = public_key_equal(&job.keeper, &daemon_identity(exchange->daemon)->key);
    bool awaited = kept_here && g_strcmp0(exchange_query(exchange, "wait_ms"), "0") != 0;
    if (job.progress.state == JOB_OPEN || job.blocked)
        commands_give(daemon_commands(exchange->daemon), &exchange->job, COMMAND_CANCEL,
                      awaited ? on_cancelled_here : on_changed, exchange);
    else
        get_job(exchange);
}

void post_cancel_on_close(struct exchange *exchange) {
    attachments_add(exchange->context->attachments,
                    evhttp_request_get_connection(exchange->request), &exchange->job);
    answer_outcome(exchange, NULL);
}

/* NULL if the job has tasks to run again. */
static const char *why_no_retry(const struct job_progress *progress) {
    if (progress->state == JOB_EXPIRED)
        return "the job's deadline has passed; submit it anew";
    return progress->failed == 0 && progress->state != JOB_CANCELLED
               ? "no task of the job has failed"
               : NULL;
}

static void on_delivering_again(void *owner, const GError *error) {
    struct exchange *exchange = owner;
    struct job_view job;
    if (!error && job_view_load(exchange->daemon, exchange->job_number, &job) &&
        !why_no_retry(&job.progress))
        commands_give(daemon_commands(exchange->daemon), &exchange->job, COMMAND_RETRY, on_changed,
                      exchange);
    else
        on_changed(exchange, error);
}

void post_retry(struct exchange *exchange) {
    struct job_view job;
    if (!job_view_of(exchange, &job))
        return;
    g_autofree char *undelivered = delivery_error(&job);
    g_autofree char *failure = job_view_failure(&job);
    if (failure)
        answer_problem(exchange, HTTP_CONFLICT, "the job has not started: %s", failure);
    else if (undelivered)
        commands_deliver_again(daemon_commands(exchange->daemon), &exchange->job,
                               on_delivering_again, exchange);
    else if (why_no_retry(&job.progress))
        answer_problem(exchange, HTTP_CONFLICT, "%s", why_no_retry(&job.progress));
    else
        commands_give(daemon_commands(exchange->daemon), &exchange->job, COMMAND_RETRY, on_changed,
                      exchange);
}

void post_take_back(struct exchange *exchange) {
    commands_take_back(daemon_commands(exchange->daemon), &exchange->job, on_changed, exchange);
}

static void on_forgotten(void *owner, const GError *error) {
    struct exchange *exchange = owner;
    if (error)
        answer_outcome(exchange, error);
    else
        answer_json(exchange, json_pack("{so}", "id", id_json(&exchange->job)));
}

static void forget(struct exchange *exchange) {
    commands_forget(daemon_commands(exchange->daemon), &exchange->job, on_forgotten, exchange);
}

static void forget_once_ended(struct exchange *exchange) {
    struct job_view job;
    if (!job_view_of(exchange, &job))
        return;
    if ((job.progress.state == JOB_OPEN || job.blocked) && !exchange->timed_out)
        exchange_await_change(exchange, FORGET_WAIT_MS, forget_once_ended);
    else
        forget(exchange);
}

static void on_cancelled_to_forget(void *exchange, const GError *error) {
    if (error || exchange_deserted(exchange))
        answer_outcome(exchange, error);
    else
        forget_once_ended(exchange);
}

/* A blocked job has ended for its user, but its keeper still has to let it go. */
void delete_job(struct exchange *exchange) {
    struct job_view job;
    if (job_view_load(exchange->daemon, exchange->job_number, &job) && job.blocked &&
        !store_find_open_dependant(exchange->store, &job.id, &(struct id){{0}}))
        commands_give(daemon_commands(exchange->daemon), &job.id, COMMAND_CANCEL,
                      on_cancelled_to_forget, exchange);
    else
        forget(exchange);
}
