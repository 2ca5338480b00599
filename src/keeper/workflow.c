#include "keeper/workflow.h"

#include "keeper/holders.h"
#include "keeper/task.h"
#include "keeper/task_groups.h"

/* A task waits for the holder of its temporaries for as long as moving them would take at
 * 100 Mbit/s. */
#define HOLDER_WAIT_MAX_US MINUTE_US
enum { ASSUMED_BYTES_PER_US = 12 };

struct kept_workflow {
    struct task_groups *groups;
    GArray *unread; /* Tasks whose temporaries seem to be needed no longer. */
};

static const struct task_facts *facts_of(const struct kept_job *job, uint32_t task) {
    return task_order_facts(job->order, task);
}

/* Changing a task's state. */

/* Ends the task's seats, and returns a row for its next state. */
static struct task_row withdraw(struct kept_job *job, uint32_t index) {
    struct kept_task *task = kept_task_find(job, index);
    const struct task_facts *facts = facts_of(job, index);
    struct task_row row = {
        .job = job->row.id,
        .task = index,
        .shown_run = facts->shown_run,
        .lineage = {.made = facts->made, .held_bytes = facts->held_bytes, .read = facts->read}};
    if (task != NULL)
        kept_task_abandon(task);
    holders_release(job, index);
    row.first_run = row.lineage.first_valid_run = (uint32_t)job->row.progress.sequence + 1;
    return row;
}

static void set_ready(struct kept_job *job, uint32_t index, bool ready);

static void skip(struct kept_job *job, uint32_t index, uint32_t blocker) {
    set_ready(job, index, false);
    /* Its paid results stay valid, or a retry would pay for them again. */
    const struct kept_task *task = kept_task_find(job, index);
    uint32_t first_valid_run = task != NULL ? task->row.lineage.first_valid_run : 0;
    bool keeps_results = facts_of(job, index)->state == TASK_OPEN;
    struct task_row row = withdraw(job, index);
    row.state = TASK_SKIPPED;
    row.shown_run = 0;
    row.settled_wall_us = env_wall(kept_job_context(job)->env);
    row.lineage.blocker = blocker;
    row.lineage.first_valid_run = keeps_results ? first_valid_run : row.lineage.first_valid_run;
    kept_job_save_task(job, &row);
}

bool workflow_may_pay_again(const struct kept_job *job) {
    const struct terms *terms = &job->call->terms;
    return job->row.progress.paid + terms_cost(terms) <= terms_budget(terms);
}

/* Opens the task anew, with none of its earlier runs. */
static void reopen(struct kept_job *job, uint32_t index) {
    struct kept_task *task = kept_task_find(job, index);
    if (task != NULL)
        checkpoints_discard(&task->checkpoints, job);
    struct task_row row = withdraw(job, index);
    row.lineage.read = task_order_inputs(job->order, index);
    kept_task_review(kept_task_new(job, &row));
}

static void skip_if_open(struct kept_job *job, uint32_t index, uint32_t blocker) {
    if (facts_of(job, index)->state == TASK_OPEN)
        skip(job, index, blocker);
}

void workflow_remake(struct kept_job *job, uint32_t task) {
    if (workflow_may_pay_again(job)) {
        reopen(job, task);
        return;
    }
    const struct task_graph *graph = task_order_graph(job->order);
    struct graph_edges dependants = task_graph_dependants(graph, task);
    for (uint32_t i = 0; i < dependants.count; i++) {
        const struct graph_edge *edge = &dependants.items[i];
        struct graph_edges readers = task_graph_is_join(graph, edge->node)
                                         ? task_graph_dependants(graph, edge->node)
                                         : (struct graph_edges){edge, 1};
        for (uint32_t j = 0; j < readers.count; j++)
            if (readers.items[j].reads)
                skip_if_open(job, readers.items[j].node, task);
    }
}

static uint32_t first_producer(const struct kept_job *job, uint32_t index) {
    g_autoptr(GArray) producers = task_graph_producers(task_order_graph(job->order), index);
    return producers->len > 0 ? g_array_index(producers, uint32_t, 0) : index;
}

static void read_again(struct kept_job *job, uint32_t index) {
    if (workflow_may_pay_again(job))
        reopen(job, index);
    else
        skip(job, index, first_producer(job, index));
}

/* Offering a task. */

/* The producer with the largest temporaries that only this task still reads, or NO_TASK. Those that
 * several read have to travel in any case. */
static uint32_t main_producer(const struct kept_job *job, uint32_t index) {
    const struct task_graph *graph = task_order_graph(job->order);
    struct graph_edges needs = task_graph_needs(graph, index);
    uint32_t best = NO_TASK;
    for (uint32_t i = 0; i < needs.count; i++) {
        uint32_t node = needs.items[i].node;
        if (needs.items[i].reads && !task_graph_is_join(graph, node) &&
            holder_of(job, node) != NULL && task_order_readers(job->order, node) == 1 &&
            (best == NO_TASK || facts_of(job, node)->held_bytes > facts_of(job, best)->held_bytes))
            best = node;
    }
    return best;
}

/* This starts a fresh task. Started ones are granted first, so temporaries are used up soon. */
static void reserve_for_holder(struct kept_job *job, uint32_t index) {
    uint32_t producer = main_producer(job, index);
    struct session *session =
        producer != NO_TASK
            ? bidders_session_of(job->all->bidders, &holder_of(job, producer)->seller)
            : NULL;
    struct kept_task *task = kept_task_find(job, index);
    if (session == NULL || !kept_job_is_on_offer(job) || (task != NULL && task->live_seats > 0))
        return;
    if (task == NULL)
        task = kept_task_start(kept_step_of(job, index), index);
    task->held_input_bytes = facts_of(job, producer)->held_bytes;
    task->reserved_until_us =
        kept_job_now(job) +
        (int64_t)MIN(task->held_input_bytes / ASSUMED_BYTES_PER_US, (uint64_t)HOLDER_WAIT_MAX_US);
    session_reserve(session, &task->in_reserved);
    kept_task_review(task);
}

static void set_ready(struct kept_job *job, uint32_t index, bool ready) {
    if (facts_of(job, index)->ready == ready)
        return;
    task_order_set_ready(job->order, index, ready);
    struct kept_task *task = kept_task_find(job, index);
    if (task != NULL)
        kept_task_review(task);
    else if (!job_record_started(job->record, index))
        kept_step_set_ready(kept_step_of(job, index), index, ready);
    if (ready && facts_of(job, index)->state == TASK_OPEN)
        reserve_for_holder(job, index);
}

static bool is_at_work(const struct kept_job *job, uint32_t index) {
    const struct kept_task *task = kept_task_find(job, index);
    return task != NULL && task->live_seats > 0;
}

/* A change of its state lists the task again, so each pass takes only one step. */
static void review_task(struct kept_job *job, uint32_t index) {
    const struct task_facts *facts = facts_of(job, index);
    bool is_open = facts->state == TASK_OPEN, met = task_order_needs_are_met(job->order, index);
    uint32_t blocker = task_order_blocker(job->order, index);
    if (is_open && blocker != NO_TASK) {
        skip(job, index, blocker);
    } else if (met && !task_has_failed(facts->state) && job_record_started(job->record, index) &&
               facts->read != task_order_inputs(job->order, index)) {
        read_again(job, index);
    } else if (is_open && met) {
        set_ready(job, index,
                  task_groups_ask(job->workflow->groups, index, is_at_work(job, index)));
    } else {
        if (is_at_work(job, index)) /* After a restart it has to take its place again. */
            task_groups_ask(job->workflow->groups, index, true);
        else
            task_groups_leave(job->workflow->groups, index);
        set_ready(job, index, false);
    }
    if (holder_of(job, index) != NULL && task_order_readers(job->order, index) == 0)
        g_array_append_val(job->workflow->unread, index);
}

/* Reuse. */

static void take_reused(struct kept_job *job, const struct reused_task *reused) {
    int64_t now_wall_us = env_wall(kept_job_context(job)->env);
    struct run_row run = {.job = job->row.id,
                          .run = (uint32_t)job->row.progress.sequence + 1,
                          .task = reused->task,
                          .seller = job->row.buyer,
                          .fate = FATE_REUSED,
                          .started_wall_us = now_wall_us,
                          .ended_wall_us = now_wall_us,
                          .has_result = true,
                          .result = reused->result};
    kept_job_save_run(job, &run);
    kept_job_save_task(
        job, &(struct task_row){.job = job->row.id,
                                .task = reused->task,
                                .state = TASK_SUCCEEDED,
                                .shown_run = run.run,
                                .settled_wall_us = now_wall_us,
                                .lineage = {.made = reused->result.made,
                                            .held_bytes = reused->result.held_bytes,
                                            .read = task_order_inputs(job->order, reused->task)}});
}

/* A reused result stands only beside those that it was made from. After a take-back, one of those
 * may have been made again. */
static bool has_reused_inputs(const struct kept_job *job, uint32_t task, const bool *stands) {
    struct graph_edges needs = task_graph_needs(task_order_graph(job->order), task);
    for (uint32_t i = 0; i < needs.count; i++)
        if (needs.items[i].reads && !stands[needs.items[i].node])
            return false;
    return true;
}

static void take_all_reused(struct kept_job *job) {
    const struct task_graph *graph = task_order_graph(job->order);
    g_autofree uint32_t *nodes = task_graph_order(graph);
    uint32_t *places = g_new0(uint32_t, graph->node_count); /* Counted from 1. */
    bool *stands = g_new0(bool, graph->node_count);
    for (uint32_t i = 0; i < graph->reused_count; i++)
        places[task_graph_reused(graph, i).task] = i + 1;
    for (const uint32_t *node = nodes; node < nodes + graph->node_count; node++) {
        stands[*node] = (places[*node] > 0 || task_graph_is_join(graph, *node)) &&
                        has_reused_inputs(job, *node, stands);
        if (!stands[*node] || places[*node] == 0)
            continue;
        struct reused_task reused = task_graph_reused(graph, places[*node] - 1);
        if (!job_record_started(job->record, *node))
            take_reused(job, &reused);
        stands[*node] = facts_of(job, *node)->made == reused.result.made;
    }
    g_free(places);
    g_free(stands);
}

static void begin(struct kept_job *job) {
    const struct task_graph *graph = task_order_graph(job->order);
    job->workflow = g_new(struct kept_workflow, 1);
    *job->workflow =
        (struct kept_workflow){task_groups_new(graph), g_array_new(false, false, sizeof(uint32_t))};
    if (graph->reused_count > 0)
        take_all_reused(job);
}

void workflow_review(struct kept_job *job) {
    if (job->order == NULL || kept_job_is_held_back(job) || job->row.progress.state != JOB_OPEN)
        return;
    if (job->workflow == NULL)
        begin(job);
    struct kept_workflow *workflow = job->workflow;
    uint32_t index;
    while (task_order_next_changed(job->order, &index) ||
           task_groups_admit_next(workflow->groups, &index))
        review_task(job, index);
    /* This comes last, since a reader may have been opened again on the way. */
    for (guint i = 0; i < workflow->unread->len; i++) {
        index = g_array_index(workflow->unread, uint32_t, i);
        if (task_order_readers(job->order, index) == 0)
            holders_release(job, index);
    }
    g_array_set_size(workflow->unread, 0);
}

void workflow_void_stale_results(struct kept_job *job) {
    if (job->order == NULL || !job->call->terms.has_temporaries)
        return;
    for (uint32_t index = 0; index < job->call->terms.task_count; index++) {
        const struct task_facts *facts = facts_of(job, index);
        if (facts->state != TASK_SUCCEEDED || facts->read == task_order_inputs(job->order, index))
            continue;
        uint32_t blocker = task_order_blocker(job->order, index);
        if (blocker != NO_TASK)
            skip(job, index, blocker);
        else
            read_again(job, index);
    }
}

void workflow_free(struct kept_job *job) {
    g_autofree struct kept_workflow *workflow = g_steal_pointer(&job->workflow);
    if (workflow == NULL)
        return;
    task_groups_free(workflow->groups);
    g_array_unref(workflow->unread);
}
