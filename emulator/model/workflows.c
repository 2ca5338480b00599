#include "emulator/model/workflows.h"

struct workflows {
    GHashTable *ended; /* The ended jobs that later stages wait for, by key_of. */
};

static void *key_of(const struct work_class *class, uint32_t number) {
    return GSIZE_TO_POINTER((size_t) class->index << 32 | number);
}

static bool has_succeeded(const struct work_job *job) {
    for (uint32_t i = 0; i < job->task_count; i++)
        if (job->tasks[i].outcome != WORK_SUCCEEDED)
            return false;
    return true;
}

static const struct work_job *ended_job(const struct workflows *workflows,
                                        const struct work_class *class, uint32_t number) {
    return g_hash_table_lookup(workflows->ended, key_of(class, number));
}

const struct work_job *workflows_predecessor(const struct workflows *workflows,
                                             const struct work_class *stage,
                                             const struct work_job *last) {
    const struct work_job *earliest = last;
    bool awaits_last = false;
    for (uint32_t i = 0; i < stage->after_count; i++) {
        const struct work_job *job = ended_job(workflows, stage->after[i], last->number);
        if (!job)
            return NULL;
        awaits_last |= job == last;
        if (job->origin_us < earliest->origin_us)
            earliest = job;
    }
    return awaits_last ? earliest : NULL;
}

bool workflows_may_run(const struct workflows *workflows, const struct work_job *job) {
    for (uint32_t i = 0; i < job->class->after_count; i++)
        if (!has_succeeded(ended_job(workflows, job->class->after[i], job->number)))
            return false;
    return true;
}

void workflows_note_end(struct workflows *workflows, struct work_job *job) {
    g_hash_table_insert(workflows->ended, key_of(job->class, job->number), job);
}

struct workflows *workflows_new(void) {
    struct workflows *workflows = g_new(struct workflows, 1);
    workflows->ended = g_hash_table_new(NULL, NULL);
    return workflows;
}

void workflows_free(struct workflows *workflows) {
    g_hash_table_unref(workflows->ended);
    g_free(workflows);
}
