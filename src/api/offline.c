#include "api/api.h"

#include "job/job.h"
#include "job/ontology/ontology.h"

static json_t *preview(const struct vocabulary *vocabulary, GError **error) {
    json_auto_t *description = json_file_load("/dev/stdin", error);
    if (!description)
        return NULL;
    if (!json_is_object(description)) {
        input_fail(error, "a job must be a JSON object");
        return NULL;
    }
    struct job *job = job_from_json(vocabulary, description, g_get_real_time(), error);
    if (job && job->reuse)
        fail_with(error, SOUK_ERROR_DOWN,
                  "only a running peer can tell what it would reuse; start it with `souk up`");
    json_t *answer = job && !job->reuse ? job_preview(job) : NULL;
    job_free(job);
    return answer;
}

static json_t *ask_vocabulary(const char *home, const char *question, GError **error) {
    struct config *config = config_load(home, NULL, error);
    if (!config)
        return NULL;
    struct vocabulary *vocabulary = ontology_load(config->ontology, error);
    config_free(config);
    if (!vocabulary)
        return NULL;
    json_t *answer =
        strcmp(question, "schema") == 0 ? ontology_schema(vocabulary) : preview(vocabulary, error);
    vocabulary_free(vocabulary);
    return answer;
}

static json_t *ask(const char *home, const char *question, GError **error) {
    if (strcmp(question, "doctor") == 0)
        return doctor_check_offline(home);
    if (strcmp(question, "settings") != 0)
        return ask_vocabulary(home, question, error);
    json_auto_t *overrides = json_file_load("/dev/stdin", NULL);
    return doctor_check_settings(home, overrides, error) ? json_object() : NULL;
}

int api_print_offline(const char *home, const char *question) {
    g_autoptr(GError) error = NULL;
    json_auto_t *answer = ask(home, question, &error);
    if (error) {
        g_autofree char *message = g_utf8_make_valid(error->message, -1);
        answer = json_pack("{ss}", "error", message);
    }
    json_dumpf(answer, stdout, JSON_COMPACT);
    return !error ? 0 : error->domain == INPUT_ERROR ? 2 : 1;
}
