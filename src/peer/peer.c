#include "peer/peer.h"

#include "base/prefetch.h"
#include "buyer/buyer.h"
#include "keeper/keeper.h"
#include "market/inquiry.h"
#include "market/keeper_link.h"
#include "seller/seller.h"

struct peer {
    struct env env;
    struct outbox outbox;
    const struct peer_driver *driver;
    const struct peer_settings *settings;
    /* Made on first use: most emulated peers only ever sell. */
    struct keeper *keeper;
    struct buyer *buyer;
    struct seller *seller;
    struct swarm *swarm;
};

struct peer_settings peer_default_settings(enum market_mode mode) {
    bool adaptive = mode == MODE_ADAPTIVE;
    return (struct peer_settings){
        .dht = {.k = 8, .alpha = 3},
        .discovery = {.watch = adaptive, .shards = adaptive},
        .keeper = {.lease_us = 30 * SECOND_US,
                   .stop_losers = adaptive,
                   .next_seat = adaptive,
                   .refill = adaptive},
        .seller = {.cooldown_us = 120 * SECOND_US,
                   .policy = policy_named(adaptive ? "fair" : "oldest"),
                   .extra_seats = true,
                   .next_seat = adaptive,
                   .fewest_runners = adaptive},
        .swarm = {.uploads = true},
    };
}

static struct keeper *keeper_of(struct peer *peer) {
    if (peer->keeper == NULL)
        peer->keeper = keeper_new(&peer->outbox, &peer->settings->keeper,
                                  &peer->settings->discovery, &peer->settings->failover);
    return peer->keeper;
}

static struct buyer *buyer_of(struct peer *peer) {
    if (peer->buyer == NULL)
        peer->buyer = buyer_new(&peer->outbox, &peer->settings->failover);
    return peer->buyer;
}

struct swarm *peer_swarm(struct peer *peer) {
    if (peer->swarm == NULL)
        peer->swarm = swarm_new(&peer->outbox, &peer->driver->swarm, &peer->settings->swarm);
    return peer->swarm;
}

/* A link that another peer opens is taken for one to the keeper, until it speaks as a partner. */
static void on_swarm_message(struct peer *peer, link_id link, const struct message *message) {
    struct swarm *swarm = peer_swarm(peer);
    enum message_sender sender = message_sender(message->type);
    const struct public_key *key = peer->keeper ? keeper_link_key(peer->keeper, link) : NULL;
    if (sender == SENT_BY_PARTNER && key != NULL && link != LINK_SELF &&
        !swarm_uses_link(swarm, link)) {
        struct public_key partner = *key;
        keeper_on_link_closed(peer->keeper, link);
        swarm_accept_link(swarm, link, &partner);
    }
    /* A holder of temporaries needs no seat to offer them, which gives it no right to read. */
    bool offers = message->type == MESSAGE_JOIN && message->swarm.role == SWARM_HOLDS;
    bool seated = sender == SENT_TO_TRACKER && key != NULL &&
                  (keeper_link_has_seat(peer->keeper, link, &message->job) ||
                   (offers && keeper_link_is_holder(peer->keeper, link, &message->job)));
    swarm_on_message(swarm, link, seated ? key : NULL, message);
}

static void on_keeps(void *owner, const struct public_key *from, const struct message *message) {
    struct peer *peer = owner;
    seller_on_keeps(peer->seller, from, message);
    if (peer->buyer != NULL)
        buyer_on_keeps(peer->buyer, from, message);
    if (peer->keeper != NULL)
        keeper_on_keeps(peer->keeper, from, message);
}

static void on_own_job_ended(void *peer, const struct job_row *job, bool is_copied) {
    buyer_on_own_job_ended(buyer_of(peer), job, is_copied);
}

static void on_own_job_taken(void *peer, const struct job_row *job) {
    buyer_on_own_job_taken(buyer_of(peer), job);
}

/* On a link that another peer has opened, or on LINK_SELF. */
static void on_request(struct peer *peer, link_id link, const struct message *message) {
    struct keeper *keeper = keeper_of(peer);
    const struct public_key *key =
        link == LINK_SELF ? &peer->env.key : keeper_link_key(keeper, link);
    if (key != NULL && message_sender(message->type) == SENT_TO_SUCCESSOR) {
        buyer_on_message(buyer_of(peer), link, key, message);
        return;
    }
    if (key != NULL && message->type == MESSAGE_COMMAND && peer->buyer != NULL)
        buyer_on_command(peer->buyer, key, message);
    keeper_on_message(keeper, link, message);
}

/* The buyer has a job discarded that it does not follow. If it keeps the job itself, the sender may
 * be a standby that has taken over, and the keeper will give way to it. */
static void on_unconfirmed(struct peer *peer, struct keeper_link *link,
                           const struct message *message) {
    if (peer_is_loading(peer, &message->job)) { /* The next link brings the message again. */
        outbox_hang_up(&peer->outbox, link->id);
        keeper_link_on_closed(link);
    } else if (peer->keeper == NULL ||
               !keeper_has_standby(peer->keeper, &message->job, &link->keeper.key)) {
        keeper_link_on_message(link, message);
    }
}

static void on_reply(struct peer *peer, link_id link, const struct message *message) {
    struct keeper_link *keeper_link = keeper_link_find(&peer->outbox, link);
    bool is_own = link == LINK_SELF; /* These two may come although it has no link here. */
    if (is_own && message->type == MESSAGE_CANVASS) {
        seller_on_canvass(peer->seller, &peer->env.key, &message->offer);
    } else if (message->type == MESSAGE_KEEPS && (is_own || keeper_link != NULL)) {
        struct public_key from = is_own ? peer->env.key : keeper_link->keeper.key;
        if (!is_own)
            keeper_link_note_life(keeper_link);
        on_keeps(peer, &from, message);
    } else if (keeper_link != NULL && !is_own && message->type == MESSAGE_UNCONFIRMED) {
        on_unconfirmed(peer, keeper_link, message);
    } else if (keeper_link != NULL) {
        keeper_link_on_message(keeper_link, message);
    }
}

void peer_on_message(struct peer *peer, link_id link, struct bytes encoded) {
    struct message message;
    if (!message_decode(encoded, &message)) {
        peer->outbox.counters.messages_malformed++;
        return;
    }
    if (link != LINK_SELF)
        peer->outbox.heard_us = env_now(&peer->env);
    if (message.type == MESSAGE_TYPE_COUNT) { /* From a later version. */
        peer->outbox.counters.messages_unknown++;
        return;
    }
    if (message_sender(message.type) >= SENT_TO_TRACKER)
        on_swarm_message(peer, link, &message);
    else if (message_sender(message.type) != SENT_BY_KEEPER)
        on_request(peer, link, &message);
    else
        on_reply(peer, link, &message);
}

static void on_own_message(void *peer, link_id link, struct bytes message) {
    peer_on_message(peer, link, message);
}

static void on_link_overflowed(void *peer, link_id link) {
    peer_on_link_closed(peer, link);
}

static void tell_swarm_of_closing(void *owner, link_id link) {
    struct peer *peer = owner;
    if (peer->swarm != NULL)
        swarm_on_link_closed(peer->swarm, link);
}

static void on_unseated(void *owner, link_id link, const struct id *job) {
    struct peer *peer = owner;
    if (peer->swarm != NULL)
        swarm_on_unseated(peer->swarm, link, job);
}

static void on_note(void *owner, const struct contact *from, struct bytes note) {
    struct peer *peer = owner;
    if (note.size == 0)
        return;
    struct bytes body = {note.data + 1, note.size - 1};
    struct message message;
    if (note.data[0] == NOTE_DRIVER && peer->driver->on_note != NULL)
        peer->driver->on_note(peer->env.context, from, body);
    if (note.data[0] != NOTE_MARKET || !message_decode(body, &message))
        return;
    if (message.type == MESSAGE_CANVASS)
        seller_on_canvass(peer->seller, &from->key, &message.offer);
    else if (peer->keeper != NULL)
        keeper_on_note(peer->keeper, &from->key, &message);
}

void peer_send_note(struct peer *peer, const struct contact *to, struct bytes note) {
    uint8_t buffer[DHT_NOTE_BYTES_MAX] = {NOTE_DRIVER};
    if (note.size == 0 || note.size >= sizeof buffer)
        return;
    memcpy(buffer + 1, note.data, note.size);
    dht_send_note(peer->outbox.dht, to, (struct bytes){buffer, note.size + 1});
}

struct peer *peer_new(const struct peer_driver *driver, void *context, const struct clock *clock,
                      const struct public_key *key, const struct peer_settings *settings) {
    struct peer *peer = g_new0(struct peer, 1);
    peer->driver = driver;
    peer->settings = settings;
    env_init(&peer->env, clock, &driver->crypto, context, key);
    struct dht *dht = dht_new(&peer->env, &driver->dht, &settings->dht);
    dht_set_note_handler(dht, on_note, peer);
    static const struct outbox_listener listener = {
        on_own_message, on_link_overflowed, tell_swarm_of_closing, on_unseated,
        on_keeps,       on_own_job_ended,   on_own_job_taken};
    outbox_init(&peer->outbox, &peer->env, &driver->market, dht, &listener, peer);
    peer->seller = seller_new(&peer->outbox, &settings->seller, &settings->discovery);
    return peer;
}

void peer_free(struct peer *peer) {
    if (peer == NULL)
        return;
    g_clear_pointer(&peer->swarm, swarm_free);
    seller_free(peer->seller);
    buyer_free(peer->buyer);
    keeper_free(peer->keeper);
    inquiries_clear(&peer->outbox);
    dht_free(peer->outbox.dht);
    outbox_clear(&peer->outbox);
    env_clear(&peer->env);
    g_free(peer);
}

struct env *peer_env(struct peer *peer) {
    return &peer->env;
}

struct dht *peer_dht(struct peer *peer) {
    return peer->outbox.dht;
}

void peer_restore(struct peer *peer, const struct row *row, bool from_backup) {
    if (row->kind == ROW_CLAIM)
        seller_restore_claim(peer->seller, &row->claim);
    else if (row->kind == ROW_REPUTATION)
        keeper_restore_reputation(keeper_of(peer), &row->reputation);
    else if (row->kind == ROW_JOB && public_key_equal(&row->job.keeper, &peer->env.key))
        keeper_restore_job(keeper_of(peer), &row->job, from_backup);
    else if (row->kind == ROW_JOB)
        buyer_restore_job(buyer_of(peer), &row->job, from_backup);
    else if (row->kind == ROW_RECONCILIATION)
        buyer_restore_reconciliation(buyer_of(peer), &row->reconciliation);
}

int64_t peer_next_deadline(const struct peer *peer) {
    return env_next_deadline(&peer->env);
}

void peer_advance(struct peer *peer) {
    env_fire_due_timers(&peer->env);
}

void peer_on_link_opened(struct peer *peer, link_id link, const struct public_key *key) {
    struct keeper_link *keeper_link = keeper_link_find(&peer->outbox, link);
    if (keeper_link != NULL)
        keeper_link_on_opened(keeper_link);
    else if (peer->swarm == NULL || !swarm_on_link_opened(peer->swarm, link))
        keeper_on_link_opened(keeper_of(peer), link, key);
}

void peer_on_link_closed(struct peer *peer, link_id link) {
    tell_swarm_of_closing(peer, link);
    struct keeper_link *keeper_link = keeper_link_find(&peer->outbox, link);
    if (keeper_link != NULL)
        keeper_link_on_closed(keeper_link);
    else if (peer->keeper != NULL)
        keeper_on_link_closed(peer->keeper, link);
}

void peer_on_committed(struct peer *peer, uint64_t saves) {
    outbox_on_committed(&peer->outbox, saves);
}

bool peer_awaits_commit(const struct peer *peer) {
    return outbox_awaits_commit(&peer->outbox);
}

bool peer_link_awaits_commit(const struct peer *peer, link_id link) {
    return outbox_holds_back(&peer->outbox, link);
}

bool peer_is_fetching(const struct peer *peer) {
    return peer->swarm != NULL && swarm_is_fetching(peer->swarm);
}

static struct pending_op *finish_op(struct peer *peer, ticket number) {
    struct pending_op *op = outbox_find_op(&peer->outbox, number);
    if (op != NULL)
        outbox_cancel_op(&peer->outbox, op);
    return op;
}

void peer_on_row(struct peer *peer, ticket number, const struct row *row) {
    const struct pending_op *op = outbox_find_op(&peer->outbox, number);
    if (op != NULL)
        op->handlers->on_row(op->owner, row);
}

void peer_on_read(struct peer *peer, ticket number) {
    const struct pending_op *op = finish_op(peer, number);
    if (op != NULL)
        op->handlers->on_read(op->owner);
}

void peer_on_transfer(struct peer *peer, ticket number, const struct transfer_report *report) {
    const struct pending_op *op = outbox_find_op(&peer->outbox, number);
    if (op != NULL && op->handlers->on_transfer != NULL)
        op->handlers->on_transfer(op->owner, report);
}

void peer_on_run_awaits_memory(struct peer *peer, ticket number) {
    const struct pending_op *op = outbox_find_op(&peer->outbox, number);
    if (op != NULL)
        op->handlers->on_run_awaits_memory(op->owner);
}

void peer_on_run_started(struct peer *peer, ticket number) {
    const struct pending_op *op = outbox_find_op(&peer->outbox, number);
    if (op != NULL)
        op->handlers->on_run_started(op->owner);
}

void peer_on_checkpoint(struct peer *peer, ticket number, const struct result *checkpoint) {
    const struct pending_op *op = outbox_find_op(&peer->outbox, number);
    if (op != NULL)
        op->handlers->on_checkpoint(op->owner, checkpoint);
}

void peer_on_run_ended(struct peer *peer, ticket number, const struct result *result) {
    const struct pending_op *op = finish_op(peer, number);
    if (op != NULL)
        op->handlers->on_run_ended(op->owner, result);
}

void peer_on_prefetched(struct peer *peer, ticket number) {
    const struct pending_op *op = finish_op(peer, number);
    if (op != NULL)
        op->handlers->on_prefetched(op->owner);
}

void peer_on_main_inputs(struct peer *peer, ticket number, const input_key *keys) {
    const struct pending_op *op = finish_op(peer, number);
    if (op != NULL)
        op->handlers->on_main_inputs(op->owner, keys);
}

void peer_on_package_accepted(struct peer *peer, ticket number) {
    const struct pending_op *op = outbox_find_op(&peer->outbox, number);
    if (op != NULL)
        op->handlers->on_package_accepted(op->owner);
}

void peer_on_bound(struct peer *peer, ticket number, const struct binding *binding) {
    const struct pending_op *op = finish_op(peer, number);
    if (op != NULL)
        op->handlers->on_bound(op->owner, binding);
}

void peer_on_graph(struct peer *peer, ticket number, const struct task_graph *graph) {
    const struct pending_op *op = finish_op(peer, number);
    if (op != NULL)
        op->handlers->on_graph(op->owner, graph);
}

void peer_on_collected(struct peer *peer, ticket number, enum collect_status status,
                       const struct id *digest) {
    const struct pending_op *op = finish_op(peer, number);
    if (op != NULL)
        op->handlers->on_collected(op->owner, status, digest);
}

void peer_submit(struct peer *peer, const struct submission *submission) {
    buyer_submit(buyer_of(peer), submission);
}

void peer_withdraw(struct peer *peer, const struct id *job) {
    buyer_withdraw(buyer_of(peer), job);
}

void peer_command(struct peer *peer, const struct job_row *job, enum job_command command) {
    buyer_command(buyer_of(peer), job, command);
}

bool peer_stop_job(struct peer *peer, const struct job_row *job, const struct id *by) {
    struct job_row stopped = *job;
    stopped.progress.waiting = (struct wait_reason){.cause = WAIT_STOPPED};
    id_to_text(by, stopped.progress.waiting.detail);
    if (public_key_equal(&job->keeper, &peer_env(peer)->key))
        return peer->keeper != NULL &&
               keeper_stop_job(peer->keeper, &job->id, &stopped.progress.waiting);
    peer_command(peer, &stopped, COMMAND_CANCEL);
    return true;
}

bool peer_amend(struct peer *peer, const struct job_row *job,
                const struct amendment_request *request) {
    return buyer_amend(buyer_of(peer), job, request);
}

void peer_add(struct peer *peer, const struct job_row *job,
              const struct addition_request *request) {
    buyer_add(buyer_of(peer), job, *request);
}

void peer_take_back(struct peer *peer, const struct job_row *job) {
    buyer_take_back(buyer_of(peer), job);
}

void peer_keep_instead(struct peer *peer, const struct job_row *job, const struct contact *standbys,
                       uint32_t standby_count) {
    buyer_keep_instead(buyer_of(peer), job, standbys, standby_count);
}

bool peer_is_loading(const struct peer *peer, const struct id *job) {
    return peer->keeper != NULL && keeper_is_loading(peer->keeper, job);
}

void peer_set_presence(struct peer *peer, const struct presence *presence) {
    seller_set_presence(peer->seller, presence);
}

void peer_set_debt(struct peer *peer, const struct id *buyer, int64_t credits) {
    seller_set_debt(peer->seller, buyer, credits);
}

void peer_drop_buyer(struct peer *peer, const struct id *buyer) {
    seller_drop_buyer(peer->seller, buyer);
}

void peer_on_settings_changed(struct peer *peer) {
    seller_on_settings_changed(peer->seller);
    if (peer->keeper != NULL)
        keeper_on_settings_changed(peer->keeper);
}

struct wait_reason peer_wait_reason(const struct peer *peer, const struct job_row *job) {
    return peer->buyer != NULL ? buyer_wait_reason(peer->buyer, job) : job->progress.waiting;
}

struct transfer_report peer_transfer(const struct peer *peer, const struct id *job) {
    struct transfer_report report = {.stage = TRANSFER_NONE};
    if (peer->keeper != NULL)
        report = keeper_transfer(peer->keeper, job);
    if (peer->buyer != NULL && report.stage == TRANSFER_NONE)
        report = buyer_transfer(peer->buyer, job);
    return report;
}

struct files_grant peer_file_access(const struct peer *peer, link_id link,
                                    const struct public_key *asker, const struct id *job,
                                    const struct id *blob, const struct job_row *stored) {
    const struct call *held = seller_call_held_from(peer->seller, asker, job);
    if (held != NULL)
        return (struct files_grant){
            .access = FILES_ACCESS_RESULTS, .buyer = held->buyer, .package = held->terms.package};
    struct files_grant grant = {.access = FILES_ACCESS_NONE};
    if (peer->keeper != NULL)
        grant = keeper_file_access(peer->keeper, link, job);
    if (grant.access != FILES_ACCESS_NONE)
        return grant;
    const struct public_key *buyer =
        peer->swarm != NULL && blob != NULL ? swarm_grants(peer->swarm, asker, job, blob) : NULL;
    if (buyer != NULL)
        return (struct files_grant){.access = FILES_ACCESS_BLOB, .buyer = *buyer};
    struct terms terms;
    if (stored == NULL || !call_read(stored->call, &grant.buyer, &terms))
        return grant;
    grant.package = terms.package;
    if (peer->buyer != NULL)
        grant.bound = buyer_bound_here(peer->buyer, job);
    struct succession list = succession_read(stored->succession);
    if (public_key_equal(asker, &stored->buyer) ||
        (public_key_equal(&stored->keeper, &peer->env.key) &&
         succession_find_after(&list, asker, stored->epoch) != NULL))
        grant.access = FILES_ACCESS_RESULTS;
    else if (public_key_equal(asker, &stored->keeper))
        grant.access = FILES_ACCESS_INPUTS;
    return grant;
}

bool peer_link_has_run(const struct peer *peer, link_id link, const struct id *job, uint32_t task,
                       uint32_t run) {
    return peer->keeper != NULL && keeper_link_has_run(peer->keeper, link, job, task, run);
}

const struct result *peer_resumed_checkpoint(const struct peer *peer, const struct id *job,
                                             uint32_t task, uint32_t run) {
    return peer->keeper != NULL ? keeper_resumed_checkpoint(peer->keeper, job, task, run) : NULL;
}

void peer_visit_kept_seats(const struct peer *peer, const struct id *job, seat_visitor *visit,
                           void *owner) {
    if (peer->keeper != NULL)
        keeper_visit_seats(peer->keeper, job, visit, owner);
}

void peer_visit_held_seats(const struct peer *peer, seat_visitor *visit, void *owner) {
    seller_visit_seats(peer->seller, visit, owner);
}

const struct peer_counters *peer_counters(const struct peer *peer) {
    return &peer->outbox.counters;
}

bool peer_prefetch_advance(const struct peer *peer, int64_t due_us, unsigned step) {
    if (step > 0)
        return env_prefetch(&peer->env, due_us, step - 1);
    prefetch(peer, sizeof *peer);
    return true;
}

bool peer_prefetch_message(const struct peer *peer, link_id link, unsigned step) {
    if (step == 0) {
        prefetch(peer, sizeof *peer);
        return true;
    }
    if (step == 1)
        prefetch(peer->outbox.keeper_links.head, sizeof(struct keeper_link));
    return peer->keeper != NULL && keeper_prefetch_message(peer->keeper, link, step - 1);
}
