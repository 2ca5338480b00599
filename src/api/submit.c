/* From a job's description to a job that is safe on disk. */
#include "api/attachment.h"
#include "api/job_view.h"
#include "api/routes.h"
#include "api/values.h"
#include "files/capture.h"
#include "job/job.h"
#include "job/ontology/ontology.h"

static void free_job(void *job) {
    job_free(job);
}

static void read_job(struct exchange *exchange) {
    exchange->state = job_from_json(host_vocabulary(exchange->host), exchange->body,
                                    g_get_real_time(), &exchange->error);
    exchange->free_state = free_job;
    json_object_del(exchange->body, "values"); /* The job has its own copy of these millions. */
}

static void on_submitted(void *owner, const struct id *id, const struct profile *keeper,
                         const GError *error) {
    struct exchange *exchange = owner;
    const struct job *job = exchange->state;
    if (error || !exchange->api) {
        answer_outcome(exchange, error);
    } else if (exchange_deserted(exchange)) {
        /* Nobody will learn its id, and whoever interrupted it does not want it run. */
        host_command(exchange->host, id, COMMAND_CANCEL, answer_outcome, exchange);
    } else {
        if (exchange_query(exchange, "cancel_on_close"))
            attach_job(exchange, id);
        const struct profile *holder = keeper ? keeper : host_own_profile(exchange->host);
        answer_json(exchange, json_pack("{so si sI so sb}", "id", id_json(id), "tasks",
                                        (int)job->terms.task_count, "greatest_cost",
                                        (json_int_t)terms_budget(&job->terms), "keeper",
                                        peer_json(exchange->host, &holder->contact.id), "may_sleep",
                                        keeper != NULL));
    }
}

static void on_captured(void *owner, const struct captured *captured, const GError *error) {
    struct exchange *exchange = owner;
    struct job *job = exchange->state;
    if (error || exchange_deserted(exchange)) {
        answer_outcome(exchange, error);
        return;
    }
    job->terms.package = captured->package;
    job->terms.package_bytes = captured->package_bytes;
    g_autofree char *description = job_description_text(
        exchange->body, (struct numbering){job->recipe->first, job->recipe->step});
    struct host_submission submission = {
        .terms = &job->terms,
        .keeper = job->keeper,
        .attended = exchange_query(exchange, "attended") != NULL,
        .validated = job->recipe->validator[0] != NULL,
        .description = description,
        .deliver = job->deliver,
        .allowed_sellers = job->allowed_sellers,
        .banned_sellers = job->banned_sellers,
    };
    host_submit(exchange->host, &submission, on_submitted, exchange);
}

static void capture(struct exchange *exchange) {
    const struct job *job = exchange->state;
    files_capture(host_files(exchange->host), job, on_captured, exchange);
}

void post_job(struct exchange *exchange) {
    exchange_digest(exchange, read_job, capture);
}

/* It looks for every task's files. */
static void make_preview(struct exchange *exchange) {
    read_job(exchange);
    if (exchange->state)
        exchange->made = job_preview(exchange->state);
}

void post_preview(struct exchange *exchange) {
    exchange_offload(exchange, make_preview, answer_made);
}

void get_schema(struct exchange *exchange) {
    answer_json(exchange, ontology_schema(host_vocabulary(exchange->host)));
}

void get_form(struct exchange *exchange) {
    answer_json(exchange, ontology_form(host_vocabulary(exchange->host)));
}
