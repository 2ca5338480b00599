#include "api/step_tally.h"

#include "market/task_graph.h"
#include "store/tasks.h"

enum { TALLIES_MAX = 8, SLICE_TASKS = 16384, CHANGES_MAX = 16384 };

enum task_mark {
    MARK_QUEUED,
    MARK_RUNNING,
    MARK_SUCCEEDED,
    MARK_REUSED,
    MARK_FAILED,
    MARK_SKIPPED
};

struct step_tally {
    int64_t job;
    struct record_position position; /* Later changes have yet to be read. */
    uint32_t next;                   /* So have the tasks from this one on. */
    uint8_t *marks;                  /* An enum task_mark for each task. */
    struct task_counts *steps;
    const struct task_graph *graph; /* Only during an update. */
};

struct step_tallies {
    GQueue recent; /* The latest first. */
};

static void tally_free(void *item) {
    struct step_tally *tally = item;
    g_free(tally->marks);
    g_free(tally->steps);
    g_free(tally);
}

struct step_tallies *step_tallies_new(void) {
    return g_new0(struct step_tallies, 1);
}

void step_tallies_free(struct step_tallies *tallies) {
    g_queue_clear_full(&tallies->recent, tally_free);
    g_free(tallies);
}

static struct step_tally *tally_new(const struct job_view *job) {
    const struct task_graph *graph = job->recipe->graph;
    struct step_tally *tally = g_new(struct step_tally, 1);
    *tally = (struct step_tally){
        .job = job->number,
        .position = job->position,
        .marks = g_new0(uint8_t, graph->task_count),
        .steps = g_new0(struct task_counts, graph->step_count),
    };
    for (uint32_t i = 0; i < graph->step_count; i++)
        tally->steps[i].total = graph->steps[i].task_count;
    return tally;
}

static enum task_mark mark_of(const struct task_standing *task) {
    switch (task->state) {
    case TASK_OPEN:
        return task->running ? MARK_RUNNING : MARK_QUEUED;
    case TASK_SUCCEEDED:
        return task->reused ? MARK_REUSED : MARK_SUCCEEDED;
    default:
        return task->state == TASK_SKIPPED ? MARK_SKIPPED : MARK_FAILED;
    }
}

static void count(struct task_counts *counts, enum task_mark mark, int sign) {
    counts->running += sign * (mark == MARK_RUNNING);
    counts->succeeded += sign * (mark == MARK_SUCCEEDED || mark == MARK_REUSED);
    counts->reused += sign * (mark == MARK_REUSED);
    counts->failed += sign * (mark == MARK_FAILED);
    counts->skipped += sign * (mark == MARK_SKIPPED);
}

static void take_task(void *owner, const struct task_standing *task) {
    struct step_tally *tally = owner;
    if (task->index >= tally->graph->task_count)
        return;
    struct task_counts *counts = &tally->steps[task_graph_step_of(tally->graph, task->index)];
    count(counts, tally->marks[task->index], -1);
    tally->marks[task->index] = mark_of(task);
    count(counts, tally->marks[task->index], 1);
}

static void take_next_task(void *owner, const struct task_standing *task) {
    take_task(owner, task);
    ((struct step_tally *)owner)->next = task->index + 1;
}

static int compare_job(const void *tally, const void *job) {
    return ((const struct step_tally *)tally)->job != ((const struct job_view *)job)->number;
}

/* Reading every task in order is quicker than looking up very many changes. */
static bool is_worth_updating(const struct step_tally *tally, const struct job_view *job) {
    return tally->position.record == job->position.record &&
           tally->position.sequence <= job->position.sequence &&
           (tally->next < job->terms.task_count ||
            job->position.sequence - tally->position.sequence <= CHANGES_MAX);
}

static struct step_tally *tally_of(struct step_tallies *tallies, const struct job_view *job) {
    GList *found = g_queue_find_custom(&tallies->recent, job, compare_job);
    struct step_tally *tally = found ? found->data : NULL;
    if (found)
        g_queue_delete_link(&tallies->recent, found);
    if (tally && !is_worth_updating(tally, job))
        g_clear_pointer(&tally, tally_free);
    g_queue_push_head(&tallies->recent, tally ? tally : tally_new(job));
    /* One that is still being read stays, or many requests at once would undo each other's work. */
    const struct step_tally *oldest = g_queue_peek_tail(&tallies->recent);
    if (tallies->recent.length > (oldest->next == UINT32_MAX ? TALLIES_MAX : 8 * TALLIES_MAX))
        tally_free(g_queue_pop_tail(&tallies->recent));
    return g_queue_peek_head(&tallies->recent);
}

const struct step_tally *step_tallies_update(struct step_tallies *tallies,
                                             const struct job_view *job) {
    struct store *store = daemon_store(job->daemon);
    struct step_tally *tally = tally_of(tallies, job);
    tally->graph = job->recipe->graph;
    if (tally->next < UINT32_MAX &&
        store_visit_standings(store, job->number, tally->next, SLICE_TASKS, take_next_task,
                              tally) == SLICE_TASKS &&
        tally->next < job->terms.task_count)
        return NULL;
    tally->next = UINT32_MAX;
    store_visit_changed_standings(store, job->number, tally->position.sequence, take_task, tally);
    tally->position = job->position;
    return tally;
}

const struct task_counts *step_tally_counts(const struct step_tally *tally, uint32_t step) {
    return &tally->steps[step];
}

bool step_tally_has_succeeded(const struct step_tally *tally, uint32_t task) {
    return tally->marks[task] == MARK_SUCCEEDED || tally->marks[task] == MARK_REUSED;
}
