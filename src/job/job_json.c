/* The part of job.h that tells a workflow from a plain job. */
#include "job/field_values.h"
#include "job/job.h"
#include "job/workflow/workflow.h"

static bool check_plain(const struct vocabulary *vocabulary, json_t *fields, GError **error) {
    const char *key;
    json_t *value;
    json_object_foreach(fields, key, value) {
        const struct field *field = vocabulary_field(vocabulary, key);
        if (field && field->of_workflow)
            return input_fail(error, "%s: only a workflow, a job with \"steps\", can have this",
                              key);
    }
    return true;
}

struct job *job_from_json(const struct vocabulary *vocabulary, const json_t *json,
                          int64_t now_wall_us, GError **error) {
    g_autoptr(json_t) fields = field_values_read(vocabulary, json, error);
    bool is_workflow = json_object_get(fields, "steps") != NULL;
    if (!fields || (!is_workflow && !check_plain(vocabulary, fields, error)))
        return NULL;
    struct job *job = job_from_fields(vocabulary, fields, now_wall_us, error);
    if (job && is_workflow && !workflow_read(job, vocabulary, json, fields, error))
        g_clear_pointer(&job, job_free);
    return job;
}
