#include "keeper/recovery.h"

#include "keeper/holders.h"
#include "keeper/workflow.h"

/* An absent holder is given as long as making its files again would take, within these bounds. */
#define ABSENCE_MIN_US (2 * SECOND_US)
#define ABSENCE_MAX_US (10 * MINUTE_US)
#define RETRY_US SECOND_US

enum { ATTEMPTS_MAX = 16 };

/* To fetch one task's temporaries. It is free while its `op` waits for nothing. */
struct recovery_attempt {
    struct kept_job *job;
    struct pending_op op;
    uint32_t task;
    struct run_row run; /* The one that made them. It owns its manifest. */
    link_id from;
};

struct recovery {
    GQueue due, put_off; /* Of tasks. */
    struct timer retry;
    struct wait_reason reason; /* Why the last one was put off. */
    struct recovery_attempt attempts[ATTEMPTS_MAX];
};

static void start_attempts(struct kept_job *job);

static bool is_still_needed(const struct kept_job *job, uint32_t task, uint32_t run) {
    const struct task_facts *facts = task_order_facts(job->order, task);
    return job->ending == JOB_OPEN && facts->state == TASK_SUCCEEDED && facts->shown_run == run &&
           task_order_readers(job->order, task) > 0;
}

static link_id link_of(const struct recovery_attempt *attempt) {
    const struct session *session =
        bidders_session_of(attempt->job->all->bidders, &attempt->run.seller);
    return session != NULL && attempt->run.fate == FATE_WON ? session->link : LINK_NONE;
}

/* Whether the holder, which has no link, may yet come back in time. */
static bool awaits_holder(const struct recovery_attempt *attempt) {
    const struct kept_job *job = attempt->job;
    struct holding_seller *holder = holder_of(job, attempt->task);
    int64_t now_us = kept_job_now(job);
    if (holder == NULL) /* It has deleted them, unless the keeper has only just restarted. */
        return job->reloaded && attempt->run.fate == FATE_WON &&
               now_us < job->opened_us + kept_job_context(job)->settings->lease_us;
    holder->missed_us = MIN(holder->missed_us, now_us);
    return now_us <
           holder->missed_us + CLAMP(attempt->run.result.run_us, ABSENCE_MIN_US, ABSENCE_MAX_US);
}

static void put_off(const struct recovery_attempt *attempt, enum wait_cause cause) {
    struct recovery *recovery = attempt->job->recovery;
    recovery->reason = (struct wait_reason){.cause = cause, .code = attempt->task};
    g_queue_push_tail(&recovery->put_off, GUINT_TO_POINTER(attempt->task));
    timer_start_within(kept_job_context(attempt->job)->env, &recovery->retry, RETRY_US);
}

static void on_collected(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    struct recovery_attempt *attempt = owner;
    struct kept_job *job = attempt->job;
    bool needed = is_still_needed(job, attempt->task, attempt->run.run);
    link_id link = link_of(attempt);
    if (status == COLLECTED || !needed) {
        task_order_end_withholding(job->order, attempt->task, needed);
    } else if (status == COLLECT_NO_ROOM) {
        put_off(attempt, WAIT_KEEPER_FULL);
    } else if (link != LINK_NONE ? link != attempt->from && attempt->from == LINK_NONE
                                 : awaits_holder(attempt)) {
        put_off(attempt, WAIT_ABSENT_HOLDER);
    } else {
        holders_note_loss(job, attempt->task);
        workflow_remake(job, attempt->task);
        task_order_end_withholding(job->order, attempt->task, false);
    }
    bytes_clear(&attempt->run.result.manifest);
    start_attempts(job);
}

static void on_row(void *owner, const struct row *row) {
    struct recovery_attempt *attempt = owner;
    if (row->kind != ROW_RUN || !row->run.has_result || attempt->run.has_result)
        return;
    attempt->run = row->run;
    attempt->run.result.manifest = bytes_copy(row->run.result.manifest);
    attempt->run.receipt = (struct bytes){0};
}

static void on_read(void *owner) {
    struct recovery_attempt *attempt = owner;
    attempt->from = link_of(attempt);
    kept_job_touch(attempt->job); /* Its reason for waiting may have changed. */
    if (attempt->run.result.held_bytes > 0)
        outbox_collect(kept_job_context(attempt->job)->outbox, &attempt->op,
                       &(struct collect_request){.kind = COLLECT_TEMPORARIES,
                                                 .from = attempt->from,
                                                 .call = attempt->job->call,
                                                 .task = attempt->task,
                                                 .result = &attempt->run.result});
    else
        on_collected(attempt, attempt->run.has_result ? COLLECTED : COLLECT_BROKEN, NULL);
}

static void start_attempts(struct kept_job *job) {
    static const struct op_handlers handlers = {
        .on_row = on_row, .on_read = on_read, .on_collected = on_collected};
    struct recovery *recovery = job->recovery;
    for (uint32_t i = 0; i < ATTEMPTS_MAX && recovery->due.length > 0; i++) {
        struct recovery_attempt *attempt = &recovery->attempts[i];
        if (attempt->op.ticket != 0)
            continue;
        uint32_t task = GPOINTER_TO_UINT(g_queue_pop_head(&recovery->due));
        uint32_t run = task_order_facts(job->order, task)->shown_run;
        *attempt = (struct recovery_attempt){
            .job = job, .op = pending_op_of(&handlers, attempt), .task = task, .run.run = run};
        outbox_read(kept_job_context(job)->outbox, &attempt->op,
                    &(struct read_request){
                        .kind = READ_RUN, .job = job->row.id, .task = task, .number = run});
    }
    kept_job_touch(job);
}

static void retry(void *owner) {
    struct kept_job *job = owner;
    while (job->recovery->put_off.length > 0)
        g_queue_push_tail_link(&job->recovery->due, g_queue_pop_head_link(&job->recovery->put_off));
    start_attempts(job);
}

static bool is_held_by(const struct kept_job *job, uint32_t task, const struct public_key *seller) {
    const struct holding_seller *holder = holder_of(job, task);
    return holder != NULL && public_key_equal(&holder->seller, seller);
}

static bool is_only_with_sellers(const struct task_facts *facts) {
    return facts->held_bytes > 0 && !facts->relayed;
}

bool recovery_start(struct kept_job *job, uint32_t task, const struct public_key *seller) {
    if (job->recovery == NULL) {
        job->recovery = g_new0(struct recovery, 1);
        job->recovery->retry = timer_of(retry, job);
    }
    if (job->recovery->put_off.length == 0)
        job->recovery->reason.cause = WAIT_NONE;
    g_autoptr(GArray) producers = task_graph_producers(task_order_graph(job->order), task);
    const uint32_t *first = (const void *)producers->data, *end = first + producers->len;
    /* What the seller holds itself is in doubt only once nothing else is. */
    bool had_cause = false, doubts_others = false;
    for (const uint32_t *at = first; at < end; at++) {
        bool is_cause = is_only_with_sellers(task_order_facts(job->order, *at));
        had_cause |= is_cause;
        doubts_others |= is_cause && !is_held_by(job, *at, seller);
    }
    for (const uint32_t *at = first; at < end; at++) {
        uint32_t producer = *at;
        const struct task_facts *facts = task_order_facts(job->order, producer);
        /* A former keeper's rows may be wrong about which tasks have any. */
        bool may_have_any = facts->held_bytes > 0 ||
                            (!had_cause && job->row.epoch > 0 && job->call->terms.has_temporaries);
        if (!may_have_any || facts->withheld || facts->state != TASK_SUCCEEDED ||
            (doubts_others && is_held_by(job, producer, seller)))
            continue;
        task_order_withhold(job->order, producer);
        g_queue_push_tail(&job->recovery->due, GUINT_TO_POINTER(producer));
    }
    start_attempts(job);
    return had_cause;
}

/* A task that was put off keeps its reason while it is tried again, so that the job's row does not
 * change every second. */
struct wait_reason recovery_reason(const struct kept_job *job) {
    const struct recovery *recovery = job->recovery;
    if (recovery == NULL)
        return (struct wait_reason){.cause = WAIT_NONE};
    if (recovery->reason.cause != WAIT_NONE &&
        task_order_facts(job->order, recovery->reason.code)->withheld)
        return recovery->reason;
    for (uint32_t i = 0; i < ATTEMPTS_MAX; i++)
        if (recovery->attempts[i].op.ticket != 0 && recovery->attempts[i].run.result.held_bytes > 0)
            return (struct wait_reason){.cause = WAIT_RELAYING, .code = recovery->attempts[i].task};
    return recovery->put_off.length > 0 ? recovery->reason : (struct wait_reason){0};
}

void recovery_free(struct kept_job *job) {
    g_autofree struct recovery *recovery = g_steal_pointer(&job->recovery);
    if (recovery == NULL)
        return;
    for (uint32_t i = 0; i < ATTEMPTS_MAX; i++) {
        outbox_cancel_op(kept_job_context(job)->outbox, &recovery->attempts[i].op);
        bytes_clear(&recovery->attempts[i].run.result.manifest);
    }
    g_queue_clear(&recovery->due);
    g_queue_clear(&recovery->put_off);
    timer_stop(kept_job_context(job)->env, &recovery->retry);
}
