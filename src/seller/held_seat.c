#include "seller/held_seat.h"

#include <assert.h>

/* How long a result is kept for a keeper that cannot be reached. */
#define CLAIM_LIFE_US (14 * DAY_US)
/* Well within the time that a keeper gives for an answer to STOP. */
#define SLOW_STOP_US (500 * MILLISECOND_US)
/* Past this many for one keeper, or in all, a seller keeps no further temporaries. */
enum { KEEPER_HOLDINGS_MAX = 1 << 20, HOLDINGS_MAX = 2 * KEEPER_HOLDINGS_MAX };

/* Stages. */

static void note_started(struct held_seat *seat);

static void stop_following(struct held_seat *seat) {
    g_steal_pointer(&seat->leader)->follower = NULL;
    seat->since_us = env_now(seat->seats->context->env);
}

static void pass_slot_on(struct held_seat *seat) {
    struct held_seat *follower = seat->follower;
    if (seat->leader != NULL)
        stop_following(seat);
    if (follower == NULL)
        return;
    stop_following(follower);
    if (follower->is_ready)
        note_started(follower);
}

static void enter(struct held_seat *seat, enum held_stage stage) {
    struct held_seats *seats = seat->seats;
    assert(stage > seat->stage);
    held_seats_charge(seats);
    if (seats->yielding == seat)
        seats->yielding = NULL;
    if (seat->stage == HELD_CLAIMED) {
        assert(seat->connection->claims > 0 && seats->claims >= seat->connection->claims);
        seats->claims--;
        seat->connection->claims--;
    } else if (stage == HELD_CLAIMED) {
        seats->claims++;
        seat->connection->claims++;
    }
    int holds = (stage == HELD_HOLDING) - (seat->stage == HELD_HOLDING);
    if (holds != 0) {
        seats->holdings += holds;
        seat->connection->holdings += holds;
    }
    if (stage >= HELD_CLAIMED)
        addition_unref(g_steal_pointer(&seat->addition));
    timer_stop(seats->context->env, &seat->slow_stop);
    if (stage != HELD_STOPPING)
        seat->since_us = env_now(seats->context->env);
    seat->stage = stage;
    bool has_slot = stage == HELD_RUNNING || stage == HELD_STOPPING;
    member_join(&seat->in_stage, has_slot ? &seats->running : NULL);
    if (!has_slot)
        pass_slot_on(seat);
}

static struct held_seat *queue_seat(struct held_seats *seats, struct keeper_connection *connection,
                                    const struct call *call, uint32_t run, uint32_t task) {
    struct held_seat *seat = g_new(struct held_seat, 1);
    *seat = (struct held_seat){
        .key = {call->id, run},
        .seats = seats,
        .connection = connection,
        .in_stage = member_of(seat),
        .call = call_ref(call),
        .task = task,
        .stage = HELD_QUEUED,
        .since_us = env_now(seats->context->env),
    };
    g_tree_insert(connection->seats, &seat->key, seat);
    member_join(&seat->in_stage, &seats->queued);
    return seat;
}

static void set_succession(struct held_seat *seat, uint32_t epoch, GBytes *succession) {
    seat->epoch = epoch;
    g_bytes_unref(seat->succession);
    seat->succession = succession != NULL ? g_bytes_ref(succession) : NULL;
    if (succession != NULL)
        keeper_link_watch_silence(&seat->connection->link);
}

static void copy_succession(struct held_seat *seat, uint32_t epoch, struct bytes succession) {
    g_autoptr(GBytes) copy =
        succession.size > 0 ? g_bytes_new(succession.data, succession.size) : NULL;
    set_succession(seat, epoch, copy);
}

struct bytes held_seat_succession(const struct held_seat *seat) {
    struct bytes bytes = {0};
    if (seat->succession != NULL)
        bytes.data = g_bytes_get_data(seat->succession, &bytes.size);
    return bytes;
}

struct held_seat *held_seat_new(struct held_seats *seats, struct keeper_connection *connection,
                                const struct call *call, const struct message *grant) {
    struct held_seat *seat = queue_seat(seats, connection, call, grant->run, grant->task);
    set_succession(seat, connection->last_granted_epoch, connection->last_granted_succession);
    seat->rank = grant->grant.rank;
    seat->ahead = grant->grant.ahead;
    /* A keeper adds files to a task only where the buyer has signed for that. */
    if (call->terms.dependence == DEPENDS_ON_OUTPUTS)
        seat->bound = grant->grant.bound;
    seat->addition = call->terms.open ? addition_ref(connection->last_addition) : NULL;
    seat->resumes = call->terms.checkpoints ? grant->grant.checkpoint : 0;
    seat->own_inputs = grant->grant.own_inputs;
    seat->unasked = grant->grant.unasked;
    seat->kind = connection->last_granted_kind;
    return seat;
}

struct held_seat *held_seat_find(const struct keeper_connection *connection,
                                 const struct message *message) {
    return g_tree_lookup(connection->seats, &(struct held_seat_key){message->job, message->run});
}

struct held_seat *held_seat_of_job(const struct keeper_connection *connection,
                                   const struct id *job) {
    GTreeNode *node = g_tree_lower_bound(connection->seats, &(struct held_seat_key){*job, 0});
    struct held_seat *seat = node != NULL ? g_tree_node_value(node) : NULL;
    return seat != NULL && id_equal(&seat->key.job, job) ? seat : NULL;
}

static void leave_connection(struct held_seat *seat) {
    struct keeper_connection *connection = g_steal_pointer(&seat->connection);
    if (connection == NULL)
        return;
    g_tree_remove(connection->seats, &seat->key);
    keeper_link_review(&connection->link);
}

static void end_prefetch(struct held_seat *seat) {
    struct outbox *outbox = seat->seats->context->outbox;
    if (seat->prefetch == 0)
        return;
    outbox_cancel_op(outbox, &seat->prefetching);
    outbox->driver->end_prefetch(outbox->env->context, seat->prefetch);
    seat->prefetch = 0;
}

static void forget_checkpoint(struct held_seat *seat) {
    g_autofree struct result *checkpoint = g_steal_pointer(&seat->checkpoint);
    if (checkpoint != NULL)
        bytes_clear(&checkpoint->manifest);
}

static void close_seat(struct held_seat *seat) {
    struct held_seats *seats = seat->seats;
    enter(seat, HELD_CLOSED);
    forget_checkpoint(seat);
    leave_connection(seat);
    outbox_cancel_op(seats->context->outbox, &seat->run);
    seat->next_closed = seats->closed;
    seats->closed = seat;
}

void held_seats_free_closed(struct held_seats *seats) {
    while (seats->closed != NULL) {
        struct held_seat *seat = seats->closed;
        seats->closed = seat->next_closed;
        bytes_clear(&seat->result.manifest);
        g_bytes_unref(seat->succession);
        call_unref(seat->call);
        g_free(seat);
    }
}

void held_seats_clear(struct held_seats *seats, const struct keeper_connections *connections) {
    EACH_MEMBER (struct held_seat, seat, &seats->running)
        seat->leader = seat->follower = NULL;
    EACH_MEMBER (struct keeper_connection, connection, &connections->all)
        while (g_tree_nnodes(connection->seats) > 0)
            close_seat(g_tree_node_value(g_tree_node_first(connection->seats)));
    EACH_MEMBER (struct held_seat, stopping, &seats->running)
        close_seat(stopping);
    assert(seats->queued.length == 0 && seats->claims == 0 && seats->yielding == NULL);
    held_seats_free_closed(seats);
    shares_clear(&seats->of_buyers);
    shares_clear(&seats->of_kinds);
}

/* Messages and rows. */

static void tell(const struct held_seat *seat, struct message message) {
    message.job = seat->key.job;
    message.task = seat->task;
    message.run = seat->key.run;
    keeper_link_send(&seat->connection->link, &message);
}

static void send_result(const struct held_seat *seat) {
    tell(seat, (struct message){.type = MESSAGE_RESULT, .result = seat->result});
}

static struct row claim_row_of(const struct held_seat *seat) {
    return (struct row){.kind = ROW_CLAIM,
                        .claim = {.job = seat->key.job,
                                  .keeper = seat->connection->link.keeper.key,
                                  .run = seat->key.run,
                                  .task = seat->task}};
}

static void save_row(struct held_seat *seat, struct bytes receipt) {
    const struct seller_context *context = seat->seats->context;
    struct row row = claim_row_of(seat);
    seat->ended_wall_us = env_wall(context->env);
    row.claim.call = seat->call->encoded;
    row.claim.keeper_address = seat->connection->link.keeper.address;
    row.claim.ended_wall_us = seat->ended_wall_us;
    row.claim.result = seat->result;
    row.claim.unfinished = seat->stage < HELD_CLAIMED;
    row.claim.holding = seat->stage == HELD_HOLDING;
    row.claim.receipt = receipt;
    row.claim.epoch = seat->epoch;
    row.claim.succession = held_seat_succession(seat);
    outbox_save(context->outbox, &row);
    seat->saved = true;
}

static void close_row(struct held_seat *seat, struct bytes receipt) {
    if (!seat->saved)
        return;
    struct row row = claim_row_of(seat);
    row.claim.closed = true;
    row.claim.receipt = receipt;
    outbox_save(seat->seats->context->outbox, &row);
    seat->saved = false;
}

/* The run. */

/* A result waits for the commit of every earlier save. It needs only that the seat has some row,
 * from which a restarted seller asks for the receipt, so it is sent first if there is one. */
static void claim(struct held_seat *seat) {
    bool has_row = seat->saved;
    enter(seat, HELD_CLAIMED);
    if (has_row)
        send_result(seat);
    save_row(seat, (struct bytes){0});
    if (!has_row)
        send_result(seat);
}

static void on_run_ended(void *owner, const struct result *result) {
    struct held_seat *seat = owner;
    struct held_seats *seats = seat->seats;
    assert(seat->stage == HELD_RUNNING || seat->stage == HELD_STOPPING);
    int64_t now_us = env_now(seats->context->env);
    int64_t took_us = (seat->frozen_us != 0 ? seat->frozen_us : now_us) - seat->since_us;
    seat->frozen_us = 0;
    forget_checkpoint(seat);
    search_explore(seats->search, took_us);
    end_prefetch(seat);
    if (seat->stage == HELD_STOPPING) {
        close_seat(seat);
        return;
    }
    if (result->outcome == OUTCOME_STOPPED && result->manifest.size == 0) {
        tell(seat, (struct message){.type = MESSAGE_RELEASE});
        close_row(seat, (struct bytes){0});
        close_seat(seat);
        return;
    }

    /* Its leader's files may take longer to gather than this run took. */
    if (seat->is_ready && !seat->started)
        note_started(seat);
    seat->result = *result;
    seat->result.manifest = bytes_copy(result->manifest);
    text_assign(seat->result.detail, sizeof seat->result.detail, result->detail);
    seat->result.run_us = MAX(result->run_us, 0);
    seat->result.cpu_us = MAX(result->cpu_us, 0);
    if (result->outcome == OUTCOME_SELLER_FAULT)
        connection_note_fault(seat->connection);
    if (result->outcome == OUTCOME_SELLER_FAULT || result->outcome == OUTCOME_INPUT_LOST) {
        close_row(seat, (struct bytes){0});
        send_result(seat);
        close_seat(seat);
        return;
    }
    connection_note_run(seat->connection, took_us);
    claim(seat);
}

static void send_checkpoint(const struct held_seat *seat) {
    if (seat->checkpoint != NULL)
        tell(seat, (struct message){.type = MESSAGE_CHECKPOINT, .result = *seat->checkpoint});
}

static void on_checkpoint(void *owner, const struct result *checkpoint) {
    struct held_seat *seat = owner;
    assert(seat->checkpoint == NULL);
    if (seat->stage != HELD_RUNNING)
        return;
    seat->checkpoint = g_memdup2(checkpoint, sizeof *checkpoint);
    seat->checkpoint->manifest = bytes_copy(checkpoint->manifest);
    send_checkpoint(seat);
}

static void on_checkpoint_done(struct held_seat *seat, bool taken) {
    const struct outbox *outbox = seat->seats->context->outbox;
    if (seat->checkpoint == NULL)
        return;
    forget_checkpoint(seat);
    outbox->driver->release_checkpoint(outbox->env->context, seat->run.ticket, taken);
}

static void on_transfer(void *owner, const struct transfer_report *report) {
    struct held_seat *seat = owner;
    if (seat->stage == HELD_RUNNING)
        tell(seat, (struct message){.type = MESSAGE_AWAITS_FILES, .transfer = *report});
}

/* The plan may now ask for the next seat, or fetch its inputs. */
static void on_inputs_arrived(void *owner) {
    struct held_seat *seat = owner;
    struct keeper_connection *connection = seat->connection;
    if (connection == NULL || !connection->own_inputs)
        return;
    int64_t took_us = env_now(seat->seats->context->env) - seat->fetch_began_us;
    if (!seat->awaits_memory)
        connection->table->longest_fetch_us =
            MAX(connection->table->longest_fetch_us / 8 * 7, took_us);
    context_plan_soon(seat->seats->context);
}

static void on_run_awaits_memory(void *owner) {
    struct held_seat *seat = owner;
    on_inputs_arrived(seat);
    seat->awaits_memory = true;
    if (seat->stage == HELD_RUNNING)
        tell(seat, (struct message){.type = MESSAGE_AWAITS_MEMORY});
}

static void note_started(struct held_seat *seat) {
    seat->started = true;
    if (seat->stage == HELD_RUNNING)
        tell(seat, (struct message){.type = MESSAGE_STARTED});
}

static void on_run_started(void *owner) {
    struct held_seat *seat = owner;
    seat->is_ready = true;
    on_inputs_arrived(seat);
    end_prefetch(seat);
    if (seat->leader != NULL)
        return;
    note_started(seat);
    if (seat->seats->queued.length > 0) /* One of them may now follow it. */
        context_plan_soon(seat->seats->context);
}

static struct run_request request_of(const struct held_seat *seat) {
    return (struct run_request){.call = seat->call,
                                .task = seat->task,
                                .run = seat->key.run,
                                .keeper = seat->connection->link.id,
                                .bound = seat->bound,
                                .checkpoint = seat->resumes,
                                .addition = seat->addition,
                                .follows = seat->leader != NULL ? seat->leader->run.ticket : 0};
}

void held_seat_prefetch(struct held_seat *seat, uint64_t reserved_bytes) {
    static const struct op_handlers handlers = {.on_prefetched = on_inputs_arrived};
    const struct seller_context *context = seat->seats->context;
    struct run_request request = request_of(seat);
    assert(seat->stage == HELD_QUEUED && seat->prefetch == 0);
    seat->prefetching = pending_op_of(&handlers, seat);
    seat->fetch_began_us = env_now(context->env);
    outbox_prefetch(context->outbox, &seat->prefetching, &request, reserved_bytes);
    seat->prefetch = seat->prefetching.ticket;
}

static double lately_passed_s(const struct held_seats *seats) {
    double since_s = (double)(env_now(seats->context->env) - seats->passed_us) / SECOND_US;
    return since_s < seats->passed_run_s ? seats->passed_run_s : 0;
}

void held_seats_note_passed(struct held_seats *seats, double run_s) {
    if (run_s < lately_passed_s(seats))
        return;
    seats->passed_run_s = run_s;
    seats->passed_us = env_now(seats->context->env);
}

void held_seat_start(struct held_seat *seat) {
    static const struct op_handlers handlers = {.on_transfer = on_transfer,
                                                .on_run_awaits_memory = on_run_awaits_memory,
                                                .on_run_started = on_run_started,
                                                .on_checkpoint = on_checkpoint,
                                                .on_run_ended = on_run_ended};
    const struct seller_context *context = seat->seats->context;
    enter(seat, HELD_RUNNING);
    /* A buyer may fall two rounds of runs behind, while room is made for it or its request travels.
     */
    double run_s = MAX((double)seat->expected_run_us / SECOND_US, lately_passed_s(seat->seats));
    double slack_s = 2 * MAX(run_s, 1) * context->settings->slots;
    shares_note_start(&seat->seats->of_buyers, &seat->call->buyer, slack_s);
    shares_note_start(&seat->seats->of_kinds, &seat->kind, slack_s);
    if (seat->prefetching.ticket == 0)
        seat->fetch_began_us = seat->since_us;
    if (held_seat_prefetches(seat))
        tell(seat, (struct message){.type = MESSAGE_STARTING});
    /* The row is committed while the task runs. Short runs on seats taken ahead are saved only when
     * they end, many to a commit. */
    bool is_short =
        seat->ahead &&
        (!seat->own_inputs || (seat->expected_run_us > 0 && seat->expected_run_us <= SECOND_US));
    if (!seat->saved && (!is_short || context->settings->brokers))
        save_row(seat, (struct bytes){0});
    seat->run = pending_op_of(&handlers, seat);
    context->outbox->counters.runs_started++;
    struct run_request request = request_of(seat);
    outbox_start_run(context->outbox, &seat->run, &request);
}

void held_seat_follow(struct held_seat *seat, struct held_seat *leader) {
    assert(leader->started && leader->follower == NULL);
    seat->leader = leader;
    leader->follower = seat;
    held_seat_start(seat);
}

static void stop_run(struct held_seat *seat, bool grace) {
    const struct outbox *outbox = seat->seats->context->outbox;
    if (seat->stopped && (grace || !seat->in_grace))
        return;
    outbox->driver->stop_run(outbox->env->context, seat->run.ticket, grace);
    seat->stopped = true;
    seat->in_grace = grace;
}

void held_seat_set_frozen(struct held_seat *seat, bool frozen) {
    const struct outbox *outbox = seat->seats->context->outbox;
    int64_t now_us = MAX(env_now(outbox->env), 1);
    if (frozen == (seat->frozen_us != 0))
        return;
    seat->since_us += frozen ? 0 : now_us - seat->frozen_us;
    seat->frozen_us = frozen ? now_us : 0;
    outbox->driver->freeze_run(outbox->env->context, seat->run.ticket, frozen);
    tell(seat, (struct message){.type = frozen ? MESSAGE_SUSPENDED : MESSAGE_RESUME});
}

static void on_slow_stop(void *seat) {
    tell(seat, (struct message){.type = MESSAGE_STOPPING});
}

/* What the run has printed is still delivered. Storing much of it takes a while. */
static void stop_and_deliver(struct held_seat *seat) {
    seat->slow_stop = timer_of(on_slow_stop, seat);
    timer_start(seat->seats->context->env, &seat->slow_stop, SLOW_STOP_US);
    stop_run(seat, true);
}

/* Ends the seat without telling its keeper. */
static void drop(struct held_seat *seat) {
    end_prefetch(seat);
    close_row(seat, (struct bytes){0});
    if (seat->stage != HELD_RUNNING) {
        close_seat(seat);
        return;
    }
    leave_connection(seat);
    enter(seat, HELD_STOPPING);
    stop_run(seat, false);
}

void held_seat_release(struct held_seat *seat) {
    if (seat->stage == HELD_STOPPING)
        return;
    tell(seat, (struct message){.type = MESSAGE_RELEASE});
    drop(seat);
}

void held_seat_evict(struct held_seat *seat) {
    if (seat->stage != HELD_RUNNING || seat->stopped)
        return;
    if (!seat->started || !seat->call->terms.checkpoints) {
        tell(seat, (struct message){.type = MESSAGE_RELEASE});
        end_prefetch(seat);
        close_row(seat, (struct bytes){0});
        leave_connection(seat);
        enter(seat, HELD_STOPPING);
    }
    stop_run(seat, true);
}

void held_seat_offer_to_yield(struct held_seat *seat, uint32_t runners) {
    assert(seat->stage == HELD_RUNNING && seat->seats->yielding == NULL);
    seat->seats->yielding = seat;
    tell(seat, (struct message){.type = MESSAGE_YIELD, .runners = runners});
}

/* What the keeper says. */

static bool is_paid_by(const struct held_seat *seat, struct bytes encoded) {
    const struct env *env = seat->seats->context->env;
    struct receipt receipt;
    return receipt_verify(env->crypto, env->context, encoded, &receipt) &&
           receipt_pays(&receipt, seat->call, seat->task, seat->key.run, &env->key);
}

static bool has_to_hold(const struct held_seat *seat) {
    return seat->stage == HELD_CLAIMED && seat->result.held_bytes > 0 &&
           seat->connection->holdings < KEEPER_HOLDINGS_MAX && seat->seats->holdings < HOLDINGS_MAX;
}

static void hold(struct held_seat *seat, struct bytes receipt) {
    enter(seat, HELD_HOLDING);
    save_row(seat, receipt);
    tell(seat, (struct message){.type = MESSAGE_HOLDING});
}

static void on_verdict(struct held_seat *seat, struct bytes receipt, struct debts *debts) {
    if (seat->stage == HELD_HOLDING) /* It answers a message that was sent twice. */
        return;
    if (seat->saved && receipt.size > 0 && !is_paid_by(seat, receipt)) {
        seat->seats->context->outbox->counters.messages_forged++;
        debts_note_default(debts, &seat->connection->link.keeper.key);
    } else if (seat->saved && receipt.size > 0) {
        debts_add(debts, &seat->call->buyer, seat->call->terms.reward);
        if (has_to_hold(seat)) {
            hold(seat, receipt);
            return;
        }
        close_row(seat, receipt);
    }
    drop(seat);
}

void held_seats_on_unneeded(struct keeper_connection *connection, const struct message *message) {
    struct held_seat_key from = {message->job, message->run};
    for (GTreeNode *node; (node = g_tree_lower_bound(connection->seats, &from)) != NULL;) {
        struct held_seat *seat = g_tree_node_value(node);
        if (!id_equal(&seat->key.job, &message->job) ||
            (message->run != 0 && seat->key.run != message->run))
            return;
        from.run = seat->key.run + 1;
        if (seat->stage == HELD_HOLDING)
            drop(seat);
        if (from.run == 0)
            return;
    }
}

/* For a seat that the seller offered to yield, a new rank is the keeper's refusal. The seat that
 * was to replace it is then released. */
static void on_rank(struct held_seat *seat, uint32_t runners) {
    struct held_seats *seats = seat->seats;
    seat->rank = MIN(runners, seat->rank - 1);
    if (seats->yielding != seat)
        return;
    seats->yielding = NULL;
    EACH_MEMBER (struct held_seat, queued, &seats->queued)
        if (!queued->ahead)
            held_seat_release(queued);
}

void held_seat_on_message(struct held_seat *seat, const struct message *message,
                          struct debts *debts) {
    enum message_type type = message->type;
    if (type == MESSAGE_VERDICT)
        on_verdict(seat, message->receipt, debts);
    else if (type == MESSAGE_STOP && seat->stage == HELD_RUNNING)
        stop_and_deliver(seat);
    else if ((type == MESSAGE_STOP || type == MESSAGE_RECALL) && seat->stage == HELD_QUEUED)
        held_seat_release(seat);
    else if (type == MESSAGE_CHECKPOINT_DONE)
        on_checkpoint_done(seat, message->taken);
    else if (type == MESSAGE_RANK && seat->rank > 0)
        on_rank(seat, message->runners);
}

/* Broken links and restarts. */

static void resume(const struct held_seat *seat) {
    if (seat->stage == HELD_HOLDING) {
        tell(seat, (struct message){.type = MESSAGE_HOLDING});
        return;
    }
    if (seat->stage == HELD_CLAIMED) {
        send_result(seat);
        return;
    }
    tell(seat, (struct message){.type = seat->frozen_us != 0 ? MESSAGE_SUSPENDED : MESSAGE_RESUME});
    if (held_seat_prefetches(seat))
        tell(seat, (struct message){.type = MESSAGE_STARTING});
    if (seat->started)
        tell(seat, (struct message){.type = MESSAGE_STARTED});
    else if (seat->awaits_memory)
        tell(seat, (struct message){.type = MESSAGE_AWAITS_MEMORY});
    send_checkpoint(seat);
}

void held_seats_on_link_opened(struct keeper_connection *connection) {
    for (GTreeNode *node = g_tree_node_first(connection->seats); node != NULL;
         node = g_tree_node_next(node))
        resume(g_tree_node_value(node));
}

/* Both clocks must agree, so that setting the date drops no result. */
static bool claim_has_expired(const struct held_seat *seat) {
    const struct env *env = seat->seats->context->env;
    return seat->stage >= HELD_CLAIMED && env_wall(env) - seat->ended_wall_us > CLAIM_LIFE_US &&
           env_now(env) - seat->since_us > DAY_US;
}

void held_seats_on_link_down(struct held_seats *seats, struct keeper_connection *connection) {
    if (seats->yielding != NULL && seats->yielding->connection == connection)
        seats->yielding = NULL;
    GPtrArray *lost = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(connection->seats); node != NULL;
         node = g_tree_node_next(node)) {
        struct held_seat *seat = g_tree_node_value(node);
        if (seat->stage == HELD_QUEUED || claim_has_expired(seat))
            g_ptr_array_add(lost, seat);
    }
    for (guint i = 0; i < lost->len; i++)
        drop(lost->pdata[i]);
    g_ptr_array_unref(lost);
}

void held_seat_restore(struct held_seats *seats, struct keeper_connection *connection,
                       const struct claim_row *row) {
    const struct call *call = call_restore(seats->context->env, row->call);
    if (call == NULL)
        return;
    struct held_seat *seat = queue_seat(seats, connection, call, row->run, row->task);
    call_unref(call);
    copy_succession(seat, row->epoch, row->succession);
    seat->saved = true;
    if (row->unfinished && seats->context->settings->brokers) {
        held_seat_start(seat);
    } else {
        static const struct result interrupted = {.outcome = OUTCOME_SELLER_FAULT,
                                                  .detail = "it was restarted"};
        seat->result = row->unfinished ? interrupted : row->result;
        seat->result.manifest = bytes_copy(seat->result.manifest);
        seat->ended_wall_us = row->ended_wall_us;
        enter(seat, row->holding ? HELD_HOLDING : HELD_CLAIMED);
    }
    resume(seat);
}

/* The former keeper may have paid for the result, and the buyer would then book that receipt. So a
 * claim without files stays behind, to ask for it if that keeper is ever seen again. */
static void leave_claim_behind(const struct held_seat *seat, struct keeper_connection *former,
                               uint32_t epoch) {
    struct held_seat *left = queue_seat(seat->seats, former, seat->call, seat->key.run, seat->task);
    left->result =
        (struct result){.outcome = OUTCOME_SELLER_FAULT, .detail = "it went to a later keeper"};
    left->epoch = epoch;
    enter(left, HELD_CLAIMED);
    save_row(left, (struct bytes){0});
    send_result(left);
}

static void count_in_connection(const struct held_seat *seat, int change) {
    seat->connection->claims += seat->stage == HELD_CLAIMED ? change : 0;
    seat->connection->holdings += seat->stage == HELD_HOLDING ? change : 0;
}

void held_seat_move(struct held_seat *seat, struct keeper_connection *to, uint32_t epoch,
                    struct bytes succession) {
    struct keeper_connection *former = seat->connection;
    if (seat->stage == HELD_QUEUED || g_tree_lookup(to->seats, &seat->key) != NULL) {
        if (seat->stage != HELD_CLAIMED)
            held_seat_release(seat);
        return;
    }
    if (seat->stage == HELD_RUNNING)
        tell(seat, (struct message){.type = MESSAGE_RELEASE});
    if (seat->seats->yielding == seat)
        seat->seats->yielding = NULL;
    struct row former_row = claim_row_of(seat);
    uint32_t former_epoch = seat->epoch;
    count_in_connection(seat, -1);
    leave_connection(seat);
    seat->connection = to;
    g_tree_insert(to->seats, &seat->key, seat);
    count_in_connection(seat, 1);
    copy_succession(seat, epoch, succession);
    /* The new row comes first, since files that no row names may be deleted. */
    if (seat->saved)
        save_row(seat, (struct bytes){0});
    former_row.claim.closed = true;
    if (seat->stage == HELD_CLAIMED)
        leave_claim_behind(seat, former, former_epoch);
    else if (seat->saved)
        outbox_save(seat->seats->context->outbox, &former_row);
    resume(seat);
}

/* Questions. */

static uint32_t cores_of(const struct held_seat *seat) {
    return seat->frozen_us == 0 && seat->leader == NULL ? MAX(seat->call->terms.resources.cpus, 1)
                                                        : 0;
}

void held_seats_charge(struct held_seats *seats) {
    int64_t now_us = env_now(seats->context->env);
    double seconds = (double)(now_us - seats->charged_us) / SECOND_US;
    seats->charged_us = now_us;
    if (seconds == 0)
        return;
    EACH_MEMBER (const struct held_seat, seat, &seats->running) {
        shares_add(&seats->of_buyers, &seat->call->buyer, seconds * cores_of(seat));
        shares_add(&seats->of_kinds, &seat->kind, seconds * cores_of(seat));
    }
}

double held_seats_share_s(const struct held_seats *seats, const struct public_key *buyer) {
    double seconds = shares_lead_s(&seats->of_buyers, buyer);
    EACH_MEMBER (const struct held_seat, seat, &seats->running)
        seconds += public_key_equal(&seat->call->buyer, buyer) ? cores_of(seat) : 0;
    return seconds;
}

double held_seats_kind_share_s(const struct held_seats *seats, const struct id *kind) {
    double seconds = shares_lead_s(&seats->of_kinds, kind);
    EACH_MEMBER (const struct held_seat, seat, &seats->running)
        seconds += id_equal(&seat->kind, kind) ? cores_of(seat) : 0;
    return seconds;
}

int64_t held_seats_pending_credits(const struct keeper_connection *connection,
                                   const struct public_key *buyer) {
    int64_t credits = 0;
    for (GTreeNode *node = g_tree_node_first(connection->seats); node != NULL;
         node = g_tree_node_next(node)) {
        const struct held_seat *seat = g_tree_node_value(node);
        if (seat->stage != HELD_HOLDING && public_key_equal(&seat->call->buyer, buyer))
            credits += seat->call->terms.reward;
    }
    return credits;
}

static void visit_queue(const GQueue *queue, seat_visitor *visit, void *owner) {
    EACH_MEMBER (const struct held_seat, seat, queue)
        if (seat->connection != NULL)
            visit(owner, &(struct seat_view){
                             .call = seat->call,
                             .task = seat->task,
                             .run = seat->key.run,
                             .other = seat->connection->link.keeper.key,
                             .link = seat->connection->link.id,
                             .started = seat->started,
                             .suspended = seat->frozen_us != 0,
                         });
}

void held_seats_visit(const struct held_seats *seats, seat_visitor *visit, void *owner) {
    visit_queue(&seats->running, visit, owner);
    visit_queue(&seats->queued, visit, owner);
}

struct free_capacity held_seats_capacity_left(const struct held_seats *seats) {
    struct free_capacity left = capacity_total(seats->context->settings);
    EACH_MEMBER (const struct held_seat, seat, &seats->running) {
        const struct resources *needs = &seat->call->terms.resources;
        capacity_take(&left, needs, 1);
        if (seat->leader != NULL)
            capacity_take(&left, &(struct resources){.cpus = needs->cpus}, -1);
    }
    return left;
}

const struct held_seat *held_seats_reserved(const struct held_seats *seats) {
    EACH_MEMBER (const struct held_seat, seat, &seats->queued)
        if (seat->reserved)
            return seat;
    return NULL;
}
