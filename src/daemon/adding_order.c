#include "daemon/adding_order.h"

#include "store/additions.h"
#include "store/jobs.h"

/* Each cancelled task is a row that waits in memory for its commit. */
enum { CANCELLED_PER_COMMIT = 8192 };

struct pending_order {
    const struct commands *commands;
    struct id job;
    struct adding_order *order;
    done_callback *done;
    void *owner;
};

static void apply_again(void *owner, const GError *error) {
    g_autofree struct pending_order *pending = owner;
    if (error)
        pending->done(pending->owner, error);
    else
        adding_order_apply(pending->commands, &pending->job, pending->order, pending->done,
                           pending->owner);
}

static bool holds_tasks(struct journal *journal, const struct id *job, uint32_t first,
                        const struct added_task *tasks, uint32_t count) {
    const struct addition *addition = NULL;
    uint32_t same = 0;
    for (; same < count; same++) {
        if (!addition_task(addition, first + same)) {
            addition_unref(addition);
            addition = journal_addition(journal, job, addition_key_for_task(first + same));
        }
        const struct added_task *held = addition_task(addition, first + same);
        if (!addition || !held || !(addition->is_released || added_task_equal(held, &tasks[same])))
            break;
    }
    addition_unref(addition);
    return same == count;
}

/* Leaves in `rest` what the job has yet to get. */
static bool check_order(struct journal *journal, const struct loaded_job *job,
                        struct adding_order *order, struct addition_request *rest, GError **error) {
    const struct chain_end *chain = &job->row.progress.chain;
    if (!job->terms.open)
        return fail_with(error, SOUK_ERROR_FAILED,
                         "the job was not submitted with \"open\": true, so its tasks are fixed");
    order->first = order->first == NO_TASK ? chain->tasks : order->first;
    if (order->first > chain->tasks)
        return fail_with(error, SOUK_ERROR_FAILED, "first: the job's next task is %u",
                         chain->tasks + 1);
    uint32_t held = MIN(chain->tasks - order->first, rest->task_count);
    if (!holds_tasks(journal, &job->row.id, order->first, rest->tasks, held))
        return fail_with(error, SOUK_ERROR_FAILED,
                         "first: the job has other tasks with those numbers; its next is %u",
                         chain->tasks + 1);
    rest->tasks += held;
    rest->task_count -= held;
    rest->closes &= !chain->closed;
    if (rest->task_count > OPEN_TASKS_MAX - chain->tasks)
        return fail_with(error, SOUK_ERROR_FAILED,
                         "a job has at most %d tasks; close it, and open another", OPEN_TASKS_MAX);
    for (uint32_t i = 0; i < rest->cancelled_count; i++)
        if (rest->cancelled[i] >= chain->tasks + rest->task_count)
            return fail_with(error, SOUK_ERROR_INVALID, "cancel: the job has no task %u",
                             rest->cancelled[i] + 1);
    bool has_ended = job->row.progress.state != JOB_OPEN || job->row.command == COMMAND_CANCEL;
    if (rest->task_count > 0 && (has_ended || chain->closed))
        return fail_with(error, SOUK_ERROR_FAILED, "the job %s, so it takes no more tasks",
                         chain->closed ? "is closed" : "has ended");
    if (has_ended)
        *rest = (struct addition_request){0};
    return job->row.handover != HANDOVER_REFUSED || addition_request_is_empty(rest) ||
           fail_with(error, SOUK_ERROR_FAILED,
                     "the job's keeper has refused it; `souk take-back` keeps it here");
}

static void note_files(const struct commands *commands, const struct id *job,
                       const struct adding_order *order) {
    struct store *store = journal_store(commands->journal);
    for (guint i = 0; i < order->released->len; i++)
        store_release_file(store, job, &g_array_index(order->released, struct blob, i).id);
    for (guint i = 0; i < order->held->len; i++)
        store_hold_file(store, job, &g_array_index(order->held, struct blob, i));
    clearing_note_added(commands->clearing, order->new_bytes);
}

/* An addition builds on the last one, and each is in the job's row once the core has advanced. */
void adding_order_apply(const struct commands *commands, const struct id *job,
                        struct adding_order *order, done_callback *done, void *owner) {
    struct pending_order pending = {commands, *job, order, done, owner};
    peer_advance(loop_peer(commands->loop));
    if (peer_is_loading(loop_peek(commands->loop), job)) {
        commands_await_core(commands, job, apply_again, g_memdup2(&pending, sizeof pending));
        return;
    }
    g_autofree struct loaded_job *before = commands_own_job(commands, job, done, owner);
    if (!before)
        return;
    struct addition_request rest = order->request;
    g_autoptr(GError) error = NULL;
    if (!check_order(commands->journal, before, order, &rest, &error)) {
        done(owner, error);
        return;
    }
    uint32_t cancelled_later =
        rest.cancelled_count - MIN(rest.cancelled_count, CANCELLED_PER_COMMIT);
    rest.cancelled_count -= cancelled_later;
    rest.closes &= cancelled_later == 0;
    peer_add(loop_peer(commands->loop), &before->row, &rest);
    peer_advance(loop_peer(commands->loop));
    g_autofree struct loaded_job *after = journal_job(commands->journal, job);
    if (after->terms.task_count != before->terms.task_count + rest.task_count) {
        commands_refuse(done, owner, SOUK_ERROR_FAILED,
                        "the job is ending, so it takes no more tasks");
        return;
    }
    if (cancelled_later == 0) {
        note_files(commands, job, order);
        journal_await(commands->journal, done, owner);
        return;
    }
    order->request = (struct addition_request){.cancelled = rest.cancelled + rest.cancelled_count,
                                               .cancelled_count = cancelled_later,
                                               .closes = order->request.closes};
    journal_await(commands->journal, apply_again, g_memdup2(&pending, sizeof pending));
}
