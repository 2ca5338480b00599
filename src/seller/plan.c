#include "seller/plan.h"

#include "seller/admission.h"
#include "seller/ahead.h"
#include "seller/filling.h"
#include "seller/reservation.h"

#define OFFER_LIFE_US (10 * MINUTE_US)
#define REFUSAL_LIFE_US (10 * SECOND_US)
enum {
    CLAIMS_MAX = 8 * KEEPER_CLAIMS_MAX,
};

/* What is already promised. */

/* A seat that has to wait keeps its room from new requests, and no seat taken ahead passes it. */
static void start_queued(struct slot_plan *plan) {
    struct free_capacity idle = plan->left;
    bool blocked = false;
    EACH_MEMBER (struct held_seat, seat, &plan->seats->queued) {
        const struct resources *needs = &seat->call->terms.resources;
        if (seat->unasked)
            continue;
        /* After a fault, it would meet the same one, and that would count against this seller. */
        bool is_stale =
            seat->ahead && env_now(plan->context->env) < seat->connection->backoff_until_us;
        bool starts = capacity_fits(&idle, needs) > 0 && !(blocked && seat->ahead);
        if (is_stale || (!starts && !held_seat_prefetches(seat) &&
                         !context_wait_until(plan->context, seat->since_us + QUEUED_MAX_US))) {
            held_seat_release(seat);
        } else if (starts) {
            capacity_take(&idle, needs, 1);
            capacity_take(&plan->left, needs, 1);
            held_seat_start(seat);
        } else if (seat->reserved || !held_seat_prefetches(seat)) {
            capacity_take(&plan->left, needs, 1);
            blocked = true;
        }
    }
}

/* Whether the seller would take a seat of the call that fits, without choosing again. */
static bool takes_unasked(struct slot_plan *plan, const struct keeper_connection *connection,
                          const struct call *call) {
    const struct public_key *keeper = &connection->link.keeper.key;
    struct advert advert = {.mean_run_us = connection->mean_run_us};
    return call->terms.mac_auto && !ranking_is_backing_off(plan, keeper) &&
           admission_accepts(plan->context, plan->offers->debts, keeper, call, &advert,
                             &(struct lack){0});
}

/* The room may have gone while the grant was on its way. */
static void start_unasked(struct slot_plan *plan) {
    EACH_MEMBER (struct held_seat, seat, &plan->seats->queued) {
        if (!seat->unasked)
            continue;
        bool has_room = capacity_fits(&plan->left, &seat->call->terms.resources) > 0;
        connections_note_unasked(plan->offers->connections, has_room, seat->own_inputs);
        if (!has_room || !takes_unasked(plan, seat->connection, seat->call)) {
            held_seat_release(seat);
            continue;
        }
        capacity_take(&plan->left, &seat->call->terms.resources, 1);
        held_seat_start(seat);
    }
}

/* The next seat of such an offer is asked for near the end of a run, however long that is. */
static bool is_kept_for_prefetch(const struct slot_plan *plan, const struct known_offer *offer) {
    const struct keeper_connection *connection =
        connection_find(plan->offers->connections, &offer->keeper);
    return !offer->refused && offer->advert.own_inputs && connection != NULL &&
           connection_is_needed(connection);
}

/* Reserves capacity for recent requests, and frees stale offers. Returns whether there is such a
 * request. */
static bool review_offers(struct slot_plan *plan) {
    bool asking = false;
    EACH_MEMBER (struct known_offer, offer, &plan->offers->all) {
        const struct offer_request *request = &offer->request;
        if (!known_offer_is_requested(offer)) {
            int64_t life_us = offer->refused ? REFUSAL_LIFE_US : OFFER_LIFE_US;
            if (env_now(plan->context->env) > offer->heard_us + life_us &&
                !is_kept_for_prefetch(plan, offer))
                known_offer_free(offer);
        } else if (context_wait_until(plan->context, request->sent_us + ANSWER_WAIT_US)) {
            capacity_take(&plan->left, &offer->needs,
                          request->want.now - MIN(request->granted, request->want.now) +
                              (request->want.reserves && request->granted == 0));
            asking = true;
        }
    }
    return asking;
}

/* Yielding extra seats. */

static bool can_yield(const struct held_seat *seat) {
    return seat->stage == HELD_RUNNING && seat->rank >= 2 && seat->connection->link.open;
}

/* The youngest run on the task with the most runners. NULL if there is no extra seat. */
static struct held_seat *seat_to_yield(const struct held_seats *seats) {
    struct held_seat *chosen = NULL;
    EACH_MEMBER (struct held_seat, seat, &seats->running)
        if (can_yield(seat) && (chosen == NULL || seat->rank >= chosen->rank))
            chosen = seat;
    return seats->context->settings->fewest_runners ? chosen : NULL;
}

void plan_yield_for(const struct held_seat *granted) {
    const struct held_seats *seats = granted->seats;
    struct free_capacity left = held_seats_capacity_left(seats);
    struct held_seat *seat = seat_to_yield(seats);
    if (seat != NULL && seats->yielding == NULL &&
        capacity_fits(&left, &granted->call->terms.resources) == 0)
        held_seat_offer_to_yield(seat, granted->rank - 1);
}

static bool is_stopping_a_run(const struct held_seats *seats) {
    EACH_MEMBER (const struct held_seat, seat, &seats->running)
        if (seat->stage == HELD_STOPPING)
            return true;
    return false;
}

/* The new seat is secured before the old one is given up, or many sellers would drop work for one
 * task. Only for a task that needs the capacity of several runs are seats given up first. */
static void trade_seat(struct slot_plan *plan, struct held_seat *seat, struct known_offer *offer) {
    struct free_capacity without_one = plan->left, without_all = plan->left;
    capacity_take(&without_one, &seat->call->terms.resources, -1);
    if (capacity_fits(&without_one, &offer->needs) > 0) {
        ranking_ask(plan, offer, (struct want){.now = 1, .runners_below = seat->rank - 1}, true);
        return;
    }
    EACH_MEMBER (const struct held_seat, extra, &plan->seats->running)
        capacity_take(&without_all, &extra->call->terms.resources, -(int64_t)can_yield(extra));
    if (offer->advert.fewest_runners == 0 && capacity_fits(&without_all, &offer->needs) > 0)
        held_seat_offer_to_yield(seat, 0);
}

/* Trades an extra seat for the best offer, if that does not fit. Returns whether that is due. */
static bool yield_for_best(struct slot_plan *plan) {
    struct held_seat *seat = seat_to_yield(plan->seats);
    if (plan->seats->yielding != NULL || seat == NULL)
        return plan->seats->yielding != NULL;
    struct known_offer *offer = ranking_choose(plan, NULL).offer;
    if (offer == NULL || capacity_fits(&plan->left, &offer->needs) > 0 ||
        offer->advert.fewest_runners + 2 > seat->rank)
        return false;
    if (!is_stopping_a_run(plan->seats))
        trade_seat(plan, seat, offer);
    return true;
}

/* The whole plan. */

/* A run with the network would lose its connections, and might repeat another's effects later. */
static bool may_freeze(const struct held_seat *seat) {
    const struct seller_context *context = seat->seats->context;
    const struct seller_settings *settings = context->settings;
    return settings->suspends && settings->slots > 0 && !settings->brokers &&
           !context->presence.paused && !context->presence.draining && seat->started &&
           !seat->call->terms.network;
}

/* A seller that is only draining, or has too many claims, lets its runs go on. */
static void review_runs(struct held_seats *seats, bool is_open) {
    EACH_MEMBER (struct held_seat, seat, &seats->running) {
        if (seat->stage != HELD_RUNNING || seat->stopped)
            continue;
        if (is_open || may_freeze(seat))
            held_seat_set_frozen(seat, !is_open);
        else
            held_seat_evict(seat);
    }
}

static void stop_selling(struct held_seats *seats, struct keeper_connections *connections,
                         struct offer_search *search) {
    EACH_MEMBER (struct held_seat, queued, &seats->queued)
        held_seat_release(queued);
    search_pause(search);
    connections_tell_idle(connections, (struct idleness){0});
}

static bool has_free_slot(const struct free_capacity *left) {
    return left->slots > 0 && left->cpus > 0;
}

static uint32_t interest_while_busy(const struct held_seats *seats) {
    const struct held_seat *seat = seat_to_yield(seats);
    return seat != NULL ? seat->rank : INTEREST_NONE;
}

/* A buyer's credit is promised to one keeper only, as it may have several. */
static uint32_t room_for(struct slot_plan *plan, const struct keeper_connection *connection) {
    const struct call *call = connection->last_granted;
    if (call == NULL || !takes_unasked(plan, connection, call) ||
        (debts_limit(plan->offers->debts, call) && connection != connection->table->last_granter))
        return 0;
    return MIN(capacity_fits(&plan->left, &(struct resources){0}),
               ranking_seats_on_credit(plan, call));
}

/* A seller that would take seats ahead is idle too, with nothing free.
 * A keeper may seat the seller unasked on more of what it last gave, in any size. That saves a
 * round trip. */
static struct idleness idleness_of(struct slot_plan *plan, bool idle) {
    struct idleness idleness = {.idle = idle || ahead_lacks_seats(plan),
                                .free = capacity_resources(&plan->left)};
    EACH_MEMBER (struct keeper_connection, connection, &plan->offers->connections->all)
        connection->room = idle ? room_for(plan, connection) : 0;
    return idleness;
}

void plan_slots(struct held_seats *seats, struct known_offers *offers,
                struct offer_search *search) {
    struct seller_context *context = seats->context;
    bool is_open = admission_is_open(context);
    review_runs(seats, is_open);
    if (!is_open || context->presence.draining || seats->claims >= CLAIMS_MAX) {
        stop_selling(seats, offers->connections, search);
        return;
    }
    struct slot_plan plan = {.context = context,
                             .settings = context->settings,
                             .seats = seats,
                             .offers = offers,
                             .left = held_seats_capacity_left(seats)};
    bool next_seat = context->settings->next_seat;
    held_seats_charge(seats);
    ahead_give_way(&plan);
    start_queued(&plan);
    ahead_follow(&plan);
    ahead_prefetch(&plan);
    bool has_empty_slot = has_free_slot(&plan.left);
    bool asking = review_offers(&plan);
    start_unasked(&plan);
    if (search_is_awaited(search)) {
        search_set_interest(search, INTEREST_ANY, NULL);
        return;
    }
    asking |= reservation_ask(&plan);
    if (next_seat || !(asking || search->crawling))
        asking |= filling_ask(&plan);
    asking |= reservation_fill_gap(&plan);
    if (asking || !yield_for_best(&plan))
        ahead_ask(&plan, asking);

    /* Reserved slots count as taken, so that the seller neither crawls nor invites more offers. In
     * the paper's market they count as free, since turning idle again would start a new crawl. */
    bool idle = next_seat ? has_free_slot(&plan.left) : has_empty_slot;
    struct resources free = capacity_resources(&plan.left);
    search_set_interest(
        search, idle || ahead_lacks_inputs(&plan) ? INTEREST_ANY : interest_while_busy(seats),
        idle ? &free : NULL);
    connections_tell_idle(offers->connections, idleness_of(&plan, idle && next_seat));
}
