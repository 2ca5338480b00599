#include "emulator/model/workflows.h"

#include "emulator/model/scheduler.h"

struct workflows {
    GHashTable *ended; /* Of jobs that others may wait for: key_of to the job. */
    GQueue released;   /* Jobs that the scheduler is yet to hear of. */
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

static const struct work_job *ended_job(const struct world *world, const struct work_class *class,
                                        uint32_t number) {
    return g_hash_table_lookup(world->workflows->ended, key_of(class, number));
}

static void on_released(void *owner) {
    struct world *world = owner;
    struct work_job *job = g_queue_pop_head(&world->workflows->released);
    bool ready = true;
    for (uint32_t i = 0; i < job->class->after_count; i++)
        ready &= has_succeeded(ended_job(world, job->class->after[i], job->number));
    for (uint32_t i = 0; !ready && i < job->task_count; i++)
        work_task_fail(world, &job->tasks[i], WORK_FAILED);
    if (ready && world->scenario->scheduler->job_arrived)
        world->scenario->scheduler->job_arrived(world->state, job);
}

/* If `last` ends the stage's wait, the job that began its workflow first; otherwise NULL. */
static const struct work_job *earliest_awaited(const struct world *world,
                                               const struct work_class *stage,
                                               const struct work_job *last) {
    const struct work_job *earliest = last;
    bool awaits_last = false;
    for (uint32_t i = 0; i < stage->after_count; i++) {
        const struct work_job *job = ended_job(world, stage->after[i], last->number);
        if (!job)
            return NULL;
        awaits_last |= job == last;
        if (job->origin_us < earliest->origin_us)
            earliest = job;
    }
    return awaits_last ? earliest : NULL;
}

void workflows_note_end(struct world *world, struct work_job *job) {
    const struct scenario *scenario = world->scenario;
    if (!job->class->is_awaited)
        return;
    if (!world->workflows) {
        world->workflows = g_new0(struct workflows, 1);
        world->workflows->ended = g_hash_table_new(NULL, NULL);
    }
    g_hash_table_insert(world->workflows->ended, key_of(job->class, job->number), job);
    for (uint32_t i = job->class->index + 1; i < scenario->class_count; i++) {
        const struct work_job *before = earliest_awaited(world, &scenario->classes[i], job);
        if (!before)
            continue;
        g_queue_push_tail(&world->workflows->released,
                          workload_submit_stage(world, &scenario->classes[i], before));
        events_post(&world->events, world_now(world), on_released, world);
    }
}

void workflows_free(struct world *world) {
    if (!world->workflows)
        return;
    g_hash_table_unref(world->workflows->ended);
    g_queue_clear(&world->workflows->released);
    g_free(world->workflows);
}
