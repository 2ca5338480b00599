#include "emulator/model/workflows.h"

struct workflows {
    GHashTable *ended; /* The ended jobs that later stages wait for, by key_of. */
    GHashTable *taken; /* By key_of too. */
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

void workflows_add_temporaries(const struct workflows *workflows, struct work_job *job) {
    for (uint32_t i = 0; i < job->class->after_count; i++) {
        const struct work_job *earlier = ended_job(workflows, job->class->after[i], job->number);
        if (work_job_reads_by_index(job, earlier))
            job->input_bytes += earlier->temporary_bytes;
        else
            job->shared_bytes += earlier->temporary_bytes * earlier->task_count;
    }
}

void workflows_note_taken(struct workflows *workflows, struct work_job *job) {
    g_hash_table_insert(workflows->taken, key_of(job->class, job->number), job);
}

void workflows_forget_taken(struct workflows *workflows, struct work_job *job) {
    g_hash_table_remove(workflows->taken, key_of(job->class, job->number));
}

struct work_job *workflows_taken(const struct workflows *workflows, const struct work_class *stage,
                                 uint32_t number) {
    return g_hash_table_lookup(workflows->taken, key_of(stage, number));
}

static void free_unless_arrived(void *job) {
    if (((struct work_job *)job)->index == NOT_ARRIVED)
        g_free(job);
}

void workflows_note_end(struct workflows *workflows, struct work_job *job) {
    g_hash_table_insert(workflows->ended, key_of(job->class, job->number), job);
}

struct workflows *workflows_new(void) {
    struct workflows *workflows = g_new(struct workflows, 1);
    workflows->ended = g_hash_table_new(NULL, NULL);
    workflows->taken = g_hash_table_new_full(NULL, NULL, NULL, free_unless_arrived);
    return workflows;
}

void workflows_free(struct workflows *workflows) {
    g_hash_table_unref(workflows->ended);
    g_hash_table_unref(workflows->taken);
    g_free(workflows);
}
