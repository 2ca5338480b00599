#include "keeper/loading.h"

#include "keeper/adding.h"
#include "keeper/award.h"
#include "keeper/ending.h"
#include "keeper/task.h"
#include "keeper/workflow.h"
#include "market/job_reader.h"

#define OWN_GRACE_US (2 * SECOND_US)

struct loading {
    struct kept_jobs *jobs;
    GTree *loads; /* By job. */
    void (*replay)(void *owner, link_id link, const struct message *message);
    void *owner;
};

/* The rows are gathered first, so that no half-read job is ever at work. */
struct job_load {
    struct id id;
    struct loading *all;
    struct job_reader reader;
    GQueue deferred;
    bool retry;
    struct command_request request; /* Owns its amendment. */
    link_id link;                   /* Who asked for the retry. */
    struct public_key asker;
    bool was_open; /* The job was in memory when the reading began. */

    /* A workflow's graph is read after its row, and the reading of rows then starts again. */
    struct pending_op reading_graph;
    const struct task_graph *graph; /* NULL if it is unreadable. */
    bool needs_graph, has_read_graph;

    struct job_row row;
    const struct call *call; /* NULL unless the job is to be taken up. */
    struct job_record *record;
    struct task_order *order;
    GArray *tasks; /* Those that are to be open, in order. */
    GArray *runs;  /* Their runs that still matter, in the same order. */
};

static void clear_run(void *object) {
    struct run_row *run = object;
    bytes_clear(&run->result.manifest);
    bytes_clear(&run->receipt);
}

static void drop_rows(struct job_load *load) {
    job_row_clear(&load->row);
    g_clear_pointer(&load->record, job_record_free);
    g_clear_pointer(&load->order, task_order_free);
    call_unref(g_steal_pointer(&load->call));
    g_clear_pointer(&load->tasks, g_array_unref);
    g_clear_pointer(&load->runs, g_array_unref);
}

static void job_load_free(void *object) {
    struct job_load *load = object;
    job_reader_cancel(&load->reader);
    outbox_cancel_op(load->all->jobs->context->outbox, &load->reading_graph);
    task_graph_unref(load->graph);
    message_queue_clear(&load->deferred);
    bytes_clear(&load->request.amendment);
    drop_rows(load);
    g_free(load);
}

/* Gathering the rows. */

static bool on_job(void *owner, const struct job_row *row) {
    struct job_load *load = owner;
    struct env *env = load->all->jobs->context->env;
    bool wanted = load->retry ? public_key_equal(&row->buyer, &load->asker) &&
                                    row->progress.state != JOB_SUCCEEDED
                              : row->progress.state == JOB_OPEN;
    if (!wanted || row->successor.size > 0 || !public_key_equal(&row->keeper, &env->key) ||
        (load->call = call_restore(env, row->call)) == NULL)
        return false;
    load->needs_graph =
        load->call->terms.step_count > 0 && !load->was_open && !load->has_read_graph;
    if (load->needs_graph)
        return false;
    load->order = load->graph != NULL ? task_order_new(load->graph) : NULL;
    load->row = job_row_copy(row);
    job_row_take_amendment(&load->row, env, load->request.amendment);
    load->record = job_record_new(load->call, &row->progress);
    load->tasks = g_array_new(false, false, sizeof(struct task_row));
    load->runs = g_array_new(false, false, sizeof(struct run_row));
    g_array_set_clear_func(load->runs, clear_run);
    return true;
}

static const struct task_row *last_task(const struct job_load *load) {
    return load->tasks->len > 0 ? &g_array_index(load->tasks, struct task_row, load->tasks->len - 1)
                                : NULL;
}

static void gather_run(struct job_load *load, const struct run_row *row) {
    /* A buyer's copy can hold a run of a task that has no row yet. */
    if (!job_record_started(load->record, row->task))
        g_array_append_vals(load->tasks, &(struct task_row){.job = row->job, .task = row->task}, 1);
    const struct task_row *task = last_task(load);
    if (task == NULL || task->task != row->task || row->fate == FATE_LOST ||
        row->fate == FATE_RETURNED || row->fate == FATE_REUSED ||
        row->run < task->lineage.first_valid_run)
        return;
    bool failed = row->fate == FATE_FAILED || row->fate == FATE_WRONG;
    if (failed && (task->state != TASK_OPEN || !award_counts_failure(task, row)))
        return;
    struct run_row copy = *row;
    copy.result.manifest = bytes_copy(row->result.manifest);
    copy.receipt = bytes_copy(row->receipt);
    g_array_append_val(load->runs, copy);
}

static void on_change(void *owner, const struct row *row) {
    struct job_load *load = owner;
    if (change_task(row) >= job_task_count(&load->call->terms, &load->row.progress))
        return;
    if (row->kind == ROW_RUN)
        gather_run(load, &row->run);
    else if (row->task.state == TASK_OPEN || (load->retry && task_has_failed(row->task.state)))
        g_array_append_val(load->tasks, row->task);
    job_record_restore(load->record, row);
    if (row->kind == ROW_TASK && load->order != NULL)
        task_order_note(load->order, &row->task);
}

/* Taking the job up. */

static void restore_seat(struct kept_task *task, const struct run_row *row, bool is_void,
                         bool retry) {
    struct kept_job *job = task->job;
    struct keeper_context *context = kept_job_context(job);
    if (run_is_checkpoint(row)) {
        checkpoints_restore(&task->checkpoints, job, row, retry);
        return;
    }
    if (is_void && run_is_undecided(row)) {
        struct run_row returned = *row;
        returned.fate = FATE_RETURNED;
        kept_job_save_run(job, &returned);
        return;
    }
    struct seat *seat = kept_task_add_seat(task, row);
    if (row->fate != FATE_RUNNING)
        return;
    seat_set_bidder(seat, bidder_get(job->all->bidders, &row->seller));
    /* Its own seller need not dial, so it says at once which seats it still has. */
    bool own = public_key_equal(&row->seller, &context->env->key);
    /* After a takeover, sellers have long been asking who keeps the job. */
    int64_t grace_us = context->settings->lease_us / (job->row.epoch > 0 ? 3 : 1);
    bidder_grant_grace(seat->bidder, own ? OWN_GRACE_US : grace_us);
}

/* NULL if the task is to stay as it is. */
static struct kept_task *open_task(const struct job_load *load, struct kept_job *job,
                                   const struct task_row *row) {
    if (load->was_open && !(task_has_failed(row->state) &&
                            task_has_failed(job_record_task_state(job->record, row->task))))
        return NULL;
    if (!load->retry)
        return kept_task_new(job, row);
    /* Its buyer has cancelled it for good, and its inputs may be gone. */
    if (row->state == TASK_SKIPPED && job->call->terms.open)
        return NULL;
    /* It may have been paid for already. */
    if (row->state == TASK_SKIPPED && row->lineage.first_valid_run > 0 &&
        job->call->terms.has_temporaries && !workflow_may_pay_again(job))
        return NULL;
    struct task_row retried = {.job = row->job,
                               .task = row->task,
                               .first_run = (uint32_t)job->row.progress.sequence + 1,
                               .lineage = row->lineage};
    retried.lineage.blocker = 0;
    /* Seats that are still live may read what it made before it was opened again. */
    if (row->state == TASK_OPEN && row->lineage.first_valid_run > row->shown_run)
        retried.shown_run = row->shown_run;
    return kept_task_new(job, &retried);
}

static void open_tasks(const struct job_load *load, struct kept_job *job, bool seats_are_void) {
    const struct run_row *runs = (const void *)load->runs->data;
    for (guint i = 0, run = 0; i < load->tasks->len && !kept_job_lacks_graph(job); i++) {
        const struct task_row *row = &g_array_index(load->tasks, struct task_row, i);
        struct kept_task *task = open_task(load, job, row);
        for (; run < load->runs->len && runs[run].task == row->task; run++)
            if (task != NULL)
                restore_seat(task, &runs[run], seats_are_void || task_has_failed(row->state),
                             load->retry);
        if (task != NULL)
            kept_task_review(task);
    }
}

static void take_up(struct job_load *load) {
    struct kept_jobs *jobs = load->all->jobs;
    struct job_row *row = &load->row;
    row->unconfirmed |= load->request.forked || !job_is_in_step(row, &load->request.position);
    bool seats_are_void = row->unconfirmed;
    bool cancelled = !load->retry && row->command == COMMAND_CANCEL;
    /* A job that its buyer has taken back has nobody else to confirm it. */
    row->unconfirmed &= !public_key_equal(&row->buyer, &jobs->context->env->key);
    row->command = COMMAND_NONE;
    row->progress.state = JOB_OPEN;
    row->progress.ended_wall_us = 0;
    row->progress.running = 0;
    struct kept_job *job = kept_job_new(jobs, row, load->call, g_steal_pointer(&load->record),
                                        g_steal_pointer(&load->order));
    kept_job_open_steps(job);
    kept_job_seek_standby(job);
    job->reloaded = !load->retry && row->progress.sequence > 0;
    kept_job_save(job); /* A retry's amendment comes before the seats that follow from it. */
    open_tasks(load, job, seats_are_void);
    adding_catch_up(job);
    if (cancelled)
        ending_begin(job, JOB_CANCELLED);
    ending_check_deadline(job);
}

static void start_reading(struct job_load *load);

static void replay_deferred(struct loading *loading, GQueue *deferred) {
    for (struct queued_message *next; (next = message_queue_pop(deferred)); g_free(next)) {
        struct message message;
        queued_message_decode(next, &message);
        sessions_drop_backlog(loading->jobs->sessions, next->link);
        loading->replay(loading->owner, next->link, &message);
    }
}

static void on_graph(void *owner, const struct task_graph *graph) {
    struct job_load *load = owner;
    load->graph =
        graph != NULL && task_graph_matches(graph, load->call) ? task_graph_ref(graph) : NULL;
    load->has_read_graph = true;
    start_reading(load);
}

static void on_end(void *owner) {
    static const struct op_handlers handlers = {.on_graph = on_graph};
    struct job_load *load = owner;
    struct loading *loading = load->all;
    if (load->needs_graph) {
        load->needs_graph = false;
        load->reading_graph = pending_op_of(&handlers, load);
        outbox_read_graph(loading->jobs->context->outbox, &load->reading_graph, load->call);
        return;
    }
    struct kept_job *job = kept_job_find(loading->jobs, &load->id);
    bool is_open = job != NULL && job->ending == JOB_OPEN;
    /* These rows are out of date if the job has ended or been deleted since the reading began. */
    if (load->call != NULL &&
        (job_reader_lost_job(&load->reader) || (load->was_open ? !is_open : job != NULL))) {
        start_reading(load);
        return;
    }
    if (load->call != NULL && load->was_open)
        open_tasks(load, job, false);
    else if (load->call != NULL)
        take_up(load);
    job = kept_job_find(loading->jobs, &load->id);
    /* As the job's buyer, this peer repeats it to a standby that takes over without it. */
    if (load->retry && load->link == LINK_SELF && job != NULL && job->row.succession.size > 0) {
        job->row.last_command = COMMAND_RETRY;
        job->unsaved = true;
        kept_job_save(job);
    }
    if (load->retry && load->link != LINK_SELF) {
        if (job != NULL)
            kept_job_save(job);
        replication_send(
            loading->jobs->replications, session_find(loading->jobs->sessions, load->link),
            job != NULL ? job->row.progress.sequence : 0,
            &(struct message){
                .type = MESSAGE_COMMAND_DONE, .job = load->id, .command = COMMAND_RETRY});
    }
    if (load->retry)
        sessions_drop_backlog(loading->jobs->sessions, load->link);
    GQueue deferred = load->deferred;
    g_queue_init(&load->deferred);
    g_tree_remove(loading->loads, &load->id);
    replay_deferred(loading, &deferred);
}

static void start_reading(struct job_load *load) {
    static const struct job_reader_listener listener = {on_job, on_change, on_end};
    struct kept_jobs *jobs = load->all->jobs;
    struct kept_job *job = kept_job_find(jobs, &load->id);
    drop_rows(load);
    if (job != NULL && job->ending != JOB_OPEN)
        ending_force(job, job->ending);
    if (job != NULL)
        kept_job_save(job);
    load->was_open = job != NULL && job->ending == JOB_OPEN;
    job_reader_start(&load->reader, jobs->context->outbox, &load->id, &listener, load);
}

static void start(struct job_load wanted) {
    struct job_load *load = g_memdup2(&wanted, sizeof wanted);
    load->request.amendment = bytes_copy(wanted.request.amendment);
    g_tree_insert(load->all->loads, &load->id, load);
    start_reading(load);
}

void loading_restore(struct loading *loading, const struct id *job) {
    if (!loading_has(loading, job) && kept_job_find(loading->jobs, job) == NULL)
        start((struct job_load){.id = *job, .all = loading});
}

void loading_retry(struct loading *loading, const struct id *job,
                   const struct command_request *request, struct session *buyer) {
    if (session_add_backlog(buyer))
        start((struct job_load){.id = *job,
                                .all = loading,
                                .retry = true,
                                .request = *request,
                                .link = buyer->link,
                                .asker = buyer->key});
}

bool loading_has(const struct loading *loading, const struct id *job) {
    return g_tree_lookup(loading->loads, job) != NULL;
}

/* A job that is retried while it runs goes on serving its sellers. */
bool loading_defer(struct loading *loading, struct session *session,
                   const struct message *message) {
    struct job_load *load = g_tree_lookup(loading->loads, &message->job);
    if (load == NULL || (message_sender(message->type) == SENT_BY_SELLER &&
                         kept_job_find(loading->jobs, &message->job) != NULL))
        return false;
    if (session_add_backlog(session))
        message_queue_push(&load->deferred, session->link, message);
    return true;
}

struct loading *
loading_new(struct kept_jobs *jobs,
            void (*replay)(void *owner, link_id link, const struct message *message), void *owner) {
    struct loading *loading = g_new(struct loading, 1);
    *loading =
        (struct loading){jobs, g_tree_new_full(id_order, NULL, NULL, job_load_free), replay, owner};
    return loading;
}

void loading_free(struct loading *loading) {
    g_tree_unref(loading->loads);
    g_free(loading);
}
