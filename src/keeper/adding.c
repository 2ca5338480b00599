#include "keeper/adding.h"

#include "keeper/task.h"

#define RETRY_US (2 * SECOND_US)

struct adding {
    GQueue waiting; /* Additions, which follow the job's chain and each other. */
    link_id from;
    struct pending_op collecting; /* The files of the first. */
    struct timer retry;
    enum wait_cause obstacle;
    const struct addition *last_found;
};

static void cancel_task(struct kept_job *job, uint32_t index) {
    if (job_record_task_state(job->record, index) != TASK_OPEN)
        return;
    struct kept_task *task = kept_task_find(job, index);
    struct task_row row = {.job = job->row.id, .task = index};
    if (task != NULL) {
        kept_task_abandon(task);
        row = task->row;
    }
    row.state = TASK_SKIPPED;
    row.shown_run = 0;
    row.settled_wall_us = env_wall(kept_job_context(job)->env);
    kept_job_save_task(job, &row);
}

static void carry_out(struct kept_job *job, const struct addition *addition) {
    for (uint32_t i = 0; i < addition->content.cancelled_count; i++)
        cancel_task(job, addition->content.cancelled[i]);
    job->row.taken = addition->after;
    kept_job_change(job);
    kept_job_count_fresh(job);
}

void adding_catch_up(struct kept_job *job) {
    while (job->row.taken.additions < job->row.progress.chain.additions) {
        const struct addition *next = outbox_read_addition(
            kept_job_context(job)->outbox, &job->row.id, addition_key_after(&job->row.taken));
        if (next == NULL)
            return;
        carry_out(job, next);
        addition_unref(next);
    }
}

static void take(struct kept_job *job, const struct addition *addition) {
    outbox_save(kept_job_context(job)->outbox,
                &(struct row){.kind = ROW_ADDITION, .addition = addition->encoded});
    /* Its tasks have ended already, so this keeper has lost changes, perhaps without knowing. */
    if (addition->is_released && !job->row.unconfirmed) {
        kept_job_doubt(job);
        EACH_MEMBER (struct kept_task, task, &job->tasks)
            kept_task_hold_back(task);
    }
    job->row.progress.chain = addition->after;
    job_record_extend(job->record, &addition->after);
    carry_out(job, addition);
}

/* Additions that wait for their files. */

static void drop_waiting(struct kept_job *job) {
    struct adding *adding = job->adding;
    outbox_cancel_op(kept_job_context(job)->outbox, &adding->collecting);
    timer_stop(kept_job_context(job)->env, &adding->retry);
    g_queue_clear_full(&adding->waiting, (GDestroyNotify)addition_unref);
    adding->obstacle = WAIT_NONE;
}

static void collect_first(void *owner) {
    struct kept_job *job = owner;
    struct adding *adding = job->adding;
    outbox_collect(kept_job_context(job)->outbox, &adding->collecting,
                   &(struct collect_request){.kind = COLLECT_ADDITION,
                                             .from = adding->from,
                                             .call = job->call,
                                             .addition = g_queue_peek_head(&adding->waiting)});
}

/* What is dropped, the buyer sends again on its next link, or after it has retried the job. */
static void on_collected(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    struct kept_job *job = owner;
    struct adding *adding = job->adding;
    kept_job_touch(job);
    if (job->ending != JOB_OPEN ||
        (status != COLLECTED && session_find(job->all->sessions, adding->from) == NULL)) {
        drop_waiting(job);
    } else if (status != COLLECTED) {
        adding->obstacle =
            status == COLLECT_NO_ROOM ? WAIT_NO_ROOM_FOR_INPUTS : WAIT_ADDITION_UNREADABLE;
        timer_start(kept_job_context(job)->env, &adding->retry, RETRY_US);
    } else {
        const struct addition *first = g_queue_pop_head(&adding->waiting);
        adding->obstacle = WAIT_NONE;
        take(job, first);
        addition_unref(first);
        if (adding->waiting.length > 0)
            collect_first(job);
    }
}

static struct adding *adding_of(struct kept_job *job) {
    static const struct op_handlers handlers = {.on_collected = on_collected};
    if (job->adding == NULL) {
        job->adding = g_new(struct adding, 1);
        *job->adding = (struct adding){.collecting = pending_op_of(&handlers, job),
                                       .retry = timer_of(collect_first, job)};
    }
    return job->adding;
}

static void receive(struct kept_job *job, link_id link, const struct addition *addition) {
    struct adding *adding = adding_of(job);
    struct keeper_context *context = kept_job_context(job);
    if (link != adding->from)
        drop_waiting(job);
    adding->from = link;
    const struct addition *last = g_queue_peek_tail(&adding->waiting);
    if (!chain_end_equal(&addition->before, last != NULL ? &last->after : &job->row.progress.chain))
        return; /* It has come before, or follows one that was dropped. */
    if (link == LINK_SELF) {
        take(job, addition);
    } else if (adding->waiting.length == ADDITIONS_WINDOW ||
               !addition_is_signed(context->env, addition, job->call)) {
        context->outbox->counters.messages_forged++;
    } else {
        g_queue_push_tail(&adding->waiting, (void *)addition_ref(addition));
        if (last == NULL)
            collect_first(job);
    }
}

void adding_on_message(struct kept_job *job, const struct session *buyer, struct bytes encoded) {
    const struct addition *addition = addition_restore(encoded);
    if (addition == NULL)
        kept_job_context(job)->outbox->counters.messages_malformed++;
    else if (job->call->terms.open && job->ending == JOB_OPEN && !job->provisional)
        receive(job, buyer->link, addition);
    addition_unref(addition);
}

const struct addition *adding_find(struct kept_job *job, uint32_t task) {
    struct adding *adding = adding_of(job);
    if (addition_task(adding->last_found, task) == NULL) {
        addition_unref(adding->last_found);
        adding->last_found = outbox_read_addition(kept_job_context(job)->outbox, &job->row.id,
                                                  addition_key_for_task(task));
    }
    return adding->last_found;
}

enum wait_cause adding_obstacle(const struct kept_job *job) {
    return job->adding != NULL ? job->adding->obstacle : WAIT_NONE;
}

void adding_free(struct kept_job *job) {
    if (job->adding == NULL)
        return;
    drop_waiting(job);
    addition_unref(job->adding->last_found);
    g_clear_pointer(&job->adding, g_free);
}
