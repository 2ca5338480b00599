/* A seat in the seller's hands: queued, run, and then held as a claim until the keeper's verdict.
 */
#include "seller/stall.h"

#define REST_AFTER_FAULT_US (100 * MILLISECOND_US)

enum { REST_DOUBLINGS_MAX = 9 };

int held_seat_order(const void *a, const void *b, void *unused) {
    const struct seat_key *left = a, *right = b;
    int by_job = id_order(&left->job, &right->job, unused);
    return by_job != 0 ? by_job : (left->run > right->run) - (left->run < right->run);
}

struct held_seat *held_seat_find(const struct patron *patron, const struct message *message) {
    return g_tree_lookup(patron->seats, &(struct seat_key){message->job, message->run});
}

static void enter(struct held_seat *seat, enum seat_stage stage) {
    struct seller *seller = seat->seller;
    GQueue *queue = stage == SEAT_QUEUED ? &seller->queued : &seller->running;
    if (seller->yielding == seat)
        seller->yielding = NULL;
    if (stage != SEAT_STOPPING)
        seat->since_us = env_now(seller->env);
    seat->stage = stage;
    if (stage == SEAT_CLAIMED) {
        seller->claims++;
        seat->patron->claims++;
    }
    member_join(&seat->in_stage, stage == SEAT_CLAIMED ? NULL : queue);
}

struct held_seat *held_seat_new(struct patron *patron, const struct call *call, uint32_t run,
                                uint32_t task) {
    struct held_seat *seat = g_new(struct held_seat, 1);
    *seat = (struct held_seat){
        .key = {call->id, run},
        .seller = patron->seller,
        .patron = patron,
        .in_stage = member_of(seat),
        .call = call_ref(call),
        .task = task,
    };
    g_tree_insert(patron->seats, &seat->key, seat);
    enter(seat, SEAT_QUEUED);
    return seat;
}

static void leave_patron(struct held_seat *seat) {
    struct patron *patron = g_steal_pointer(&seat->patron);
    if (patron == NULL)
        return;
    g_tree_remove(patron->seats, &seat->key);
    keeper_link_review(&patron->link);
}

void held_seat_free(struct held_seat *seat) {
    struct seller *seller = seat->seller;
    if (seller->yielding == seat)
        seller->yielding = NULL;
    if (seat->stage == SEAT_CLAIMED) {
        seller->claims--;
        seat->patron->claims--;
    }
    leave_patron(seat);
    member_leave(&seat->in_stage);
    outbox_cancel_op(seller->outbox, &seat->run);
    bytes_clear(&seat->result.manifest);
    call_unref(seat->call);
    g_free(seat);
}

static void tell(const struct held_seat *seat, struct message message) {
    message.job = seat->key.job;
    message.task = seat->task;
    message.run = seat->key.run;
    keeper_link_send(&seat->patron->link, &message);
}

static void deliver(const struct held_seat *seat) {
    tell(seat, (struct message){.type = MESSAGE_RESULT, .result = seat->result});
}

static struct row claim_row_of(const struct held_seat *seat) {
    return (struct row){.kind = ROW_CLAIM,
                        .claim = {.job = seat->key.job,
                                  .keeper = seat->patron->link.keeper.key,
                                  .run = seat->key.run,
                                  .task = seat->task}};
}

static void save(struct held_seat *seat) {
    struct row row = claim_row_of(seat);
    seat->ended_wall_us = env_wall(seat->seller->env);
    row.claim.call = seat->call->encoded;
    row.claim.keeper_address = seat->patron->link.keeper.address;
    row.claim.ended_wall_us = seat->ended_wall_us;
    row.claim.result = seat->result;
    row.claim.unfinished = seat->stage != SEAT_CLAIMED;
    outbox_save(seat->seller->outbox, &row);
    seat->saved = true;
}

static void close_row(struct held_seat *seat, struct bytes receipt) {
    if (!seat->saved)
        return;
    struct row row = claim_row_of(seat);
    row.claim.closed = true;
    row.claim.receipt = receipt;
    outbox_save(seat->seller->outbox, &row);
    seat->saved = false;
}

/* A result may leave once the seat has a row, which is what asks for its receipt after a crash. */
static void claim(struct held_seat *seat) {
    bool has_row = seat->saved;
    enter(seat, SEAT_CLAIMED);
    if (has_row)
        deliver(seat);
    save(seat);
    if (!has_row)
        deliver(seat);
}

/* Resting keeps a seller with a full disk from taking and failing seats in a tight loop. */
static void report_fault(struct held_seat *seat) {
    struct patron *patron = seat->patron;
    patron->resting_until_us = env_now(seat->seller->env) +
                               (REST_AFTER_FAULT_US << MIN(patron->faults, REST_DOUBLINGS_MAX));
    seat->seller->resting_until_us = MAX(seat->seller->resting_until_us, patron->resting_until_us);
    patron->faults++;
    close_row(seat, (struct bytes){0});
    deliver(seat);
    held_seat_free(seat);
}

/* Quick to rise and slow to fall, as too long a queue costs more than too short a one. */
static void measure(struct patron *patron, int64_t took_us) {
    took_us = MAX(took_us, 1);
    patron->faults = 0;
    if (patron->mean_run_us == 0 || took_us > 16 * patron->mean_run_us)
        patron->mean_run_us = took_us;
    else
        patron->mean_run_us += (took_us - patron->mean_run_us) / 8;
}

static void on_run_ended(void *owner, const struct result *result) {
    struct held_seat *seat = owner;
    struct seller *seller = seat->seller;
    int64_t took_us = env_now(seller->env) - seat->since_us;
    account_add_share(seller, &seat->call->buyer, took_us);
    seller_look_around(seller);
    if (seat->stage == SEAT_STOPPING) {
        held_seat_free(seat);
        return;
    }
    if (result->outcome == OUTCOME_STOPPED && result->manifest.size == 0) {
        tell(seat, (struct message){.type = MESSAGE_RELEASE});
        close_row(seat, (struct bytes){0});
        held_seat_free(seat);
        return;
    }
    seat->result = *result;

    seat->result.manifest = bytes_copy(result->manifest);
    text_assign(seat->result.detail, sizeof seat->result.detail, result->detail);
    seat->result.run_us = MAX(result->run_us, 0);
    seat->result.cpu_us = MAX(result->cpu_us, 0);
    if (result->outcome == OUTCOME_SELLER_FAULT) {
        report_fault(seat);
        return;
    }
    measure(seat->patron, took_us);
    claim(seat);
}

static void on_run_awaits_memory(void *owner) {
    struct held_seat *seat = owner;
    seat->awaits_memory = true;
    if (seat->stage == SEAT_RUNNING)
        tell(seat, (struct message){.type = MESSAGE_AWAITS_MEMORY});
}

static void on_run_started(void *owner) {
    struct held_seat *seat = owner;
    seat->started = true;
    if (seat->stage == SEAT_RUNNING)
        tell(seat, (struct message){.type = MESSAGE_STARTED});
}

void held_seat_start(struct held_seat *seat) {
    static const struct op_handlers handlers = {.on_run_awaits_memory = on_run_awaits_memory,
                                                .on_run_started = on_run_started,
                                                .on_run_ended = on_run_ended};
    enter(seat, SEAT_RUNNING);
    /* The row is committed while the task runs. Tasks taken ahead share commits instead. */
    if (!seat->saved && (!seat->ahead || seat->seller->settings->brokers))
        save(seat);
    seat->run = pending_op_of(&handlers, seat);
    seat->seller->outbox->counters.runs_started++;
    outbox_start_run(seat->seller->outbox, &seat->run,
                     &(struct run_request){.call = seat->call,
                                           .task = seat->task,
                                           .run = seat->key.run,
                                           .keeper = seat->patron->link.id});
}

static void stop_run(struct held_seat *seat) {
    const struct outbox *outbox = seat->seller->outbox;
    if (!seat->stopped)
        outbox->driver->stop_run(outbox->env->context, seat->run.ticket);
    seat->stopped = true;
}

static void drop(struct held_seat *seat) {
    close_row(seat, (struct bytes){0});
    if (seat->stage != SEAT_RUNNING) {
        held_seat_free(seat);
        return;
    }
    leave_patron(seat);
    enter(seat, SEAT_STOPPING);
    stop_run(seat);
}

void held_seat_give_back(struct held_seat *seat) {
    if (seat->stage == SEAT_STOPPING)
        return;
    tell(seat, (struct message){.type = MESSAGE_RELEASE});
    drop(seat);
}

void held_seat_stop(struct held_seat *seat) {
    if (seat->stage == SEAT_RUNNING)
        stop_run(seat);
    else if (seat->stage == SEAT_QUEUED)
        held_seat_give_back(seat);
}

void held_seat_offer_to_yield(struct held_seat *seat, uint32_t runners) {
    seat->seller->yielding = seat;
    tell(seat, (struct message){.type = MESSAGE_YIELD, .runners = runners});
}

void held_seat_restore(struct patron *patron, const struct claim_row *row) {
    const struct call *call = call_restore(patron->seller->env, row->call);
    if (call == NULL)
        return;
    struct held_seat *seat = held_seat_new(patron, call, row->run, row->task);
    call_unref(call);
    seat->saved = true;
    if (row->unfinished && patron->seller->settings->brokers) {
        held_seat_start(seat);
        held_seat_resume(seat);
        return;
    }
    static const struct result interrupted = {.outcome = OUTCOME_SELLER_FAULT,
                                              .detail = "it was restarted"};
    seat->result = row->unfinished ? interrupted : row->result;
    seat->result.manifest = bytes_copy(seat->result.manifest);
    seat->ended_wall_us = row->ended_wall_us;
    enter(seat, SEAT_CLAIMED);
    deliver(seat);
}

void held_seat_resume(struct held_seat *seat) {
    if (seat->stage == SEAT_CLAIMED) {
        deliver(seat);
        return;
    }
    tell(seat, (struct message){.type = MESSAGE_RESUME});
    if (seat->started)
        tell(seat, (struct message){.type = MESSAGE_STARTED});
    else if (seat->awaits_memory)
        tell(seat, (struct message){.type = MESSAGE_AWAITS_MEMORY});
}

static bool is_paid_by(const struct held_seat *seat, struct bytes encoded) {
    const struct env *env = seat->seller->env;
    struct receipt receipt;
    return receipt_verify(env->crypto, env->context, encoded, &receipt) &&
           receipt_pays(&receipt, seat->call, seat->task, seat->key.run, &env->key);
}

void held_seat_on_verdict(struct held_seat *seat, struct bytes receipt) {
    struct seller *seller = seat->seller;
    if (seat->saved && receipt.size > 0) {
        if (is_paid_by(seat, receipt)) {
            close_row(seat, receipt);
            account_add_debt(seller, &seat->call->buyer, seat->call->terms.reward);
        } else {
            seller->outbox->counters.messages_forged++;
            account_note_default(seller, &seat->patron->link.keeper.key);
        }
    }
    drop(seat);
}
