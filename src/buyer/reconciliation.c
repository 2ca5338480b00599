#include "buyer/reckoning.h"

#define LIFE_US (90 * DAY_US)

struct reckoning {
    struct dealing dealing;
    struct reckoning_row row; /* Its call is the dealing's. */
    bool cancelled;           /* The keeper has said so on this link, or the job ended there. */
};

static void save(const struct reckoning *reckoning, struct bytes receipt) {
    struct row row = {.kind = ROW_RECKONING, .reckoning = reckoning->row};
    row.reckoning.receipt = receipt;
    outbox_save(dealing_outbox(&reckoning->dealing), &row);
}

static void reckoning_free(void *owner) {
    struct reckoning *reckoning = owner;
    dealing_clear(&reckoning->dealing);
    g_free(reckoning);
}

static void reckoning_close(struct reckoning *reckoning) {
    reckoning->row.closed = true;
    save(reckoning, (struct bytes){0});
    reckoning_free(reckoning);
}

static void speak(void *owner) {
    struct reckoning *reckoning = owner;
    dealing_send(&reckoning->dealing,
                 reckoning->cancelled
                     ? (struct message){.type = MESSAGE_FOLLOW, .since = reckoning->row.collected}
                     : (struct message){.type = MESSAGE_WISH, .wish = WISH_CANCEL});
}

static void on_change(struct reckoning *reckoning, const struct row *change) {
    struct reckoning_row *row = &reckoning->row;
    const struct terms *terms = &reckoning->dealing.call->terms;
    if (change->kind != ROW_RUN || change->run.receipt.size == 0 ||
        change->run.sequence <= row->collected)
        return;
    if (!dealing_accepts_change(&reckoning->dealing, change) ||
        row->paid + row->overspent + terms->reward > terms_budget(terms)) {
        dealing_outbox(&reckoning->dealing)->counters.messages_forged++;
        return;
    }
    row->collected = change->run.sequence;
    row->overspent += terms->reward;
    save(reckoning, change->run.receipt);
}

static void on_progress(struct reckoning *reckoning, const struct progress_report *report) {
    struct reckoning_row *row = &reckoning->row;
    bool reopened = !row->taken_back && report->progress.sequence > row->collected;
    if (report->released || report->handover == HANDOVER_REFUSED || reopened) {
        reckoning_close(reckoning);
        return;
    }
    reckoning->cancelled = !row->taken_back || report->progress.state != JOB_OPEN;
    row->collected = MAX(row->collected, report->through);
    save(reckoning, (struct bytes){0});
    speak(reckoning);
}

/* What comes before the cancellation may be the rest of a page whose start was dropped. */
static void on_message(void *owner, const struct message *message) {
    struct reckoning *reckoning = owner;
    if (!reckoning->cancelled) {
        reckoning->cancelled = message->type == MESSAGE_WISHED && message->wish == WISH_CANCEL;
        if (reckoning->cancelled)
            speak(reckoning);
    } else if (message->type == MESSAGE_CHANGE && reckoning->row.taken_back) {
        on_change(reckoning, &message->row);
    } else if (message->type == MESSAGE_PROGRESS) {
        on_progress(reckoning, &message->report);
    }
}

static void on_down(void *owner) {
    struct reckoning *reckoning = owner;
    reckoning->cancelled = !reckoning->row.taken_back;
}

/* Both clocks must agree, so that a step of the date drops no receipt. */
static void on_absent(void *owner, int64_t absent_us) {
    struct reckoning *reckoning = owner;
    const struct env *env = dealing_outbox(&reckoning->dealing)->env;
    if (absent_us > DAY_US && env_wall(env) - reckoning->row.opened_wall_us > LIFE_US)
        reckoning_close(reckoning);
}

static const struct dealing_handlers handlers = {speak, on_message, on_down, on_absent,
                                                 reckoning_free};

/* NULL if the row is damaged. */
static struct reckoning *reckoning_new(struct buyer *buyer, const struct reckoning_row *row) {
    const struct call *call = call_restore(buyer->outbox->env, row->call);
    if (call == NULL)
        return NULL;
    struct reckoning *reckoning = g_new(struct reckoning, 1);
    *reckoning = (struct reckoning){.row = *row, .cancelled = !row->taken_back};
    reckoning->row.call = call->encoded;
    dealing_init(&reckoning->dealing, buyer, call, &row->keeper, &row->keeper_address, &handlers,
                 reckoning);
    return reckoning;
}

void reckoning_open(struct buyer *buyer, const struct job_row *job, bool taken_back) {
    struct reckoning_row row = {
        .job = job->id,
        .call = job->call,
        .keeper = job->keeper,
        .keeper_address = job->keeper_address,
        .opened_wall_us = env_wall(buyer->outbox->env),
        .taken_back = taken_back,
        .collected = job->collected,
        .paid = job->progress.paid,
    };
    struct reckoning *reckoning = reckoning_new(buyer, &row);
    if (reckoning == NULL)
        return;
    save(reckoning, (struct bytes){0});
    speak(reckoning);
}

void reckoning_restore(struct buyer *buyer, const struct reckoning_row *row) {
    if (!row->closed)
        reckoning_new(buyer, row);
}

void reckoning_call_off(struct buyer *buyer, const struct id *job) {
    const struct dealing *dealing = dealing_find(buyer, job);
    if (dealing != NULL && dealing->handlers == &handlers)
        reckoning_close(dealing->owner);
}
