#include "seller/request.h"

#include <assert.h>

#define RETRY_MAX_US MINUTE_US
#define FIRST_REDIAL_US (100 * MILLISECOND_US)

enum { BROKEN_LINKS_MAX = 3 };

void request_send(struct keeper_connections *connections, struct known_offer *known,
                  const struct want *want, bool for_yield) {
    assert(!known_offer_is_requested(known));
    struct keeper_connection *connection =
        connection_get(connections, &known->keeper, &known->advert.address);
    struct offer_request *request = &known->request;
    request->connection = connection;
    request->in_connection = member_of(known);
    request->want = *want;
    request->want.kind = known->kind;
    request->want.grade = context_grade(connections->context);
    known->reserve_at_us = 0;
    request->for_yield = for_yield;
    request->granted = 0;
    request->listed_cached = false;
    request->sent_us = env_now(connections->context->env);
    member_join(&request->in_connection, &connection->requests);
    connection_forget_idle(connection);
    keeper_link_send(
        &connection->link,
        &(struct message){.type = MESSAGE_WANT, .job = known->call->id, .want = request->want});
}

static void end_request(struct offer_request *request) {
    member_leave(&request->in_connection);
    keeper_link_review(&request->connection->link);
    request->connection = NULL;
}

static uint32_t seats_outstanding(const struct offer_request *request) {
    uint32_t wanted = request->want.now + request->want.ahead;
    assert(request->granted <= wanted);
    return wanted - request->granted;
}

/* The plan checks an unasked seat against what is free. */
static bool is_wanted(const struct keeper_connection *connection, const struct known_offer *known,
                      const struct message *message) {
    const struct call *call = connection->last_granted;
    const struct grant *grant = &message->grant;
    if (call == NULL || !id_equal(&call->id, &message->job) ||
        (call->terms.open ? addition_task(connection->last_addition, message->task) == NULL
                          : message->task >= call->terms.task_count))
        return false;
    if (grant->unasked)
        return !grant->ahead && grant->rank == 1 && connection->told.room > 0 &&
               id_equal(&connection->told.family, &connection->last_granted_family);
    return known != NULL && id_equal(&connection->last_granted_kind, &known->kind) &&
           seats_outstanding(&known->request) > 0;
}

/* Such a seat is taken as the answer. Giving it back could go on for ever, since the keeper may
 * have no other, and the two would cross again. */
static bool crosses_request(const struct keeper_connection *connection,
                            const struct known_offer *known, const struct grant *grant) {
    return grant->unasked && known != NULL && !known->request.for_yield &&
           known->request.granted < known->request.want.now &&
           id_equal(&connection->last_granted_kind, &known->kind);
}

/* A keeper cannot make up a task. The link itself vouches for one that is also the buyer. */
static void take_addition(struct keeper_connection *connection, struct bytes encoded) {
    struct seller_context *context = connection->table->context;
    const struct call *call = connection->last_granted;
    addition_unref(g_steal_pointer(&connection->last_addition));
    if (call == NULL || encoded.size == 0)
        return;
    const struct addition *addition = addition_restore(encoded);
    if (addition != NULL && (public_key_equal(&call->buyer, &connection->link.keeper.key) ||
                             addition_is_signed(context->env, addition, call))) {
        connection->last_addition = addition;
        return;
    }
    context->outbox->counters.messages_forged++;
    addition_unref(addition);
}

struct held_seat *requests_on_grant(struct keeper_connection *connection,
                                    struct known_offers *offers, struct held_seats *seats,
                                    const struct message *message) {
    struct known_offer *known = g_queue_peek_head(&connection->requests);
    if (message->grant.call.size > 0) {
        call_unref(connection->last_granted);
        connection->last_granted = known_offers_open_grant(
            offers, &connection->link.keeper.key, &message->grant, &connection->last_granted_kind);
        if (connection->last_granted != NULL)
            call_family(offers->context->env, connection->last_granted,
                        &connection->last_granted_family);
        struct bytes succession = message->grant.succession;
        g_bytes_unref(connection->last_granted_succession);
        connection->last_granted_succession =
            succession.size > 0 ? g_bytes_new(succession.data, succession.size) : NULL;
        connection->last_granted_epoch = message->grant.epoch;
    }
    if (message->grant.call.size > 0 || message->grant.addition.size > 0)
        take_addition(connection, message->grant.addition);
    struct message as_asked;
    if (crosses_request(connection, known, &message->grant)) {
        as_asked = *message;
        as_asked.grant.unasked = false;
        message = &as_asked;
    }
    /* A keeper that has lost changes can give out a number that this seller still holds. */
    if (!is_wanted(connection, known, message) || held_seat_find(connection, message) != NULL ||
        known_offers_has_later_epoch(offers, &message->job, connection->last_granted_epoch)) {
        keeper_link_send(&connection->link, &(struct message){.type = MESSAGE_RELEASE,
                                                              .job = message->job,
                                                              .task = message->task,
                                                              .run = message->run});
        if (message->grant.unasked) {
            connection_forget_idle(connection);
            connections_note_unasked(connection->table, false, message->grant.own_inputs);
        }
        return NULL;
    }
    struct held_seat *seat = held_seat_new(seats, connection, connection->last_granted, message);
    connection->table->last_granter = connection;
    const struct outbox *outbox = offers->context->outbox;
    if (message->grant.package.size > 0)
        outbox->driver->take_package(outbox->env->context, seat->call, message->grant.package);
    if (seat->unasked) {
        seat->expected_run_us = connection_run_us(connection);
        connection->own_inputs = seat->own_inputs;
        connection->told.room--;
        return NULL;
    }
    known->request.granted++;
    seat->priority = known->advert.priority;
    seat->reserved = known->request.want.reserves && seat->ahead;
    if (!seat->reserved)
        connection->own_inputs = seat->own_inputs;
    seat->expected_run_us = known->advert.mean_run_us;
    if (seat->expected_run_us == 0)
        seat->expected_run_us = (int64_t)MIN((double)known->advert.work_us /
                                                 grade_speed(context_grade(offers->context)),
                                             (double)WIRE_MICROS_MAX);
    if (seat->expected_run_us == 0 && seat->call->terms.task_count == 1)
        seat->expected_run_us = connection_run_us(connection);
    return known->request.for_yield ? seat : NULL;
}

/* Only a keeper that the buyer has chosen learns anything of that buyer's files. */
void requests_on_list_cached(struct keeper_connection *connection, const struct id *job) {
    struct known_offer *known = g_queue_peek_head(&connection->requests);
    const struct outbox *outbox = connection->table->context->outbox;
    if (known == NULL || known->request.listed_cached)
        return;
    uint8_t keys[CACHED_KEYS_MAX * sizeof(input_key)];
    size_t size =
        outbox->driver->list_cached(outbox->env->context, &known->call->buyer, keys, sizeof keys);
    known->request.listed_cached = true;
    keeper_link_send(
        &connection->link,
        &(struct message){.type = MESSAGE_CACHED, .job = *job, .cached = {keys, size}});
}

/* All but the one that the keeper has just sent in its place are probably as old. */
static void doubt_others(struct known_offers *offers, const struct known_offer *gone) {
    EACH_MEMBER (struct known_offer, known, &offers->all)
        known->doubted |=
            known->number < offers->heard && public_key_equal(&known->keeper, &gone->keeper);
}

void requests_on_answer(struct keeper_connection *connection, struct known_offers *offers,
                        struct held_seats *seats, const struct answer *answer) {
    struct known_offer *known = g_queue_peek_head(&connection->requests);
    if (known == NULL)
        return;
    struct offer_request *request = &known->request;
    end_request(request);
    request->broken_links = 0;

    int64_t now_us = env_now(offers->context->env);
    int64_t took_us = now_us - request->sent_us, *round_trip_us = &connection->round_trip_us;
    *round_trip_us += (took_us - *round_trip_us) / (*round_trip_us == 0 ? 1 : 8);
    /* Or a keeper that only ever offers could keep the slots empty. */
    if (request->granted == 0 && request->want.now > 0)
        shares_add(&seats->of_buyers, &known->call->buyer,
                   (double)MIN(took_us, ANSWER_WAIT_US) / SECOND_US * request->want.now *
                       MAX(known->needs.cpus, 1));
    bool next_seat = offers->context->settings->next_seat;
    bool satisfied = request->granted >= request->want.now;
    bool worth_asking_again = answer->advert.free_seats > 0 &&
                              (satisfied || answer->retry_us > 0 ||
                               answer->advert.fewest_runners >= request->want.runners_below);
    if (!next_seat && request->granted > 0) {
        /* In the paper's market, each task comes from a crawl of its own. */
        known_offers_forget(offers);
        search_restart(seats->search);
    } else if (next_seat && worth_asking_again) {
        bool none_ahead = seats_outstanding(request) > 0 && !request->listed_cached;
        if (request->want.reserves && none_ahead)
            known->reserve_at_us = now_us + RESERVE_DELAY_MAX_US;
        known_offer_refresh(known, &answer->advert, none_ahead, now_us);
        request->not_before_us = satisfied ? 0 : now_us + MIN(answer->retry_us, RETRY_MAX_US);
    } else if (request->granted == 0 && request->want.now > 0) {
        known_offer_mark_refused(known, now_us);
        if (next_seat && answer->advert.free_seats == 0)
            doubt_others(offers, known);
    } else {
        known_offer_free(known);
    }
}

/* A dead keeper's offers stay in the DHT for minutes, so it is tried only a few times in a row. */
void requests_on_link_down(struct keeper_connection *connection, struct known_offers *offers) {
    int64_t now_us = env_now(connection->table->context->env);
    call_unref(g_steal_pointer(&connection->last_granted));
    EACH_MEMBER (struct known_offer, known, &connection->requests) {
        struct offer_request *request = &known->request;
        end_request(request);
        if (connection->link.spoken_us == 0) /* It never opened. */
            known_offer_decline(offers, known, (struct lack){.kind = LACK_CONNECTION});
        if (request->broken_links == BROKEN_LINKS_MAX)
            known_offer_mark_refused(known, now_us);
        else
            request->not_before_us = now_us + (FIRST_REDIAL_US << 2 * request->broken_links++);
    }
}

void requests_cancel(struct keeper_connection *connection) {
    EACH_MEMBER (struct known_offer, known, &connection->requests) {
        end_request(&known->request);
        known->request.sent_us = 0;
    }
}

int64_t requests_pending_credits(const struct keeper_connection *connection,
                                 const struct public_key *buyer) {
    int64_t credits = 0;
    EACH_MEMBER (const struct known_offer, known, &connection->requests)
        if (public_key_equal(&known->call->buyer, buyer))
            credits += (int64_t)known->call->terms.reward * seats_outstanding(&known->request);
    return credits;
}
