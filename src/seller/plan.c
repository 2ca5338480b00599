#include "seller/plan.h"

#include "seller/admission.h"
#include "seller/capacity.h"
#include "seller/request.h"

/* How long a keeper has to answer before the slots reserved for it go to others. */
#define RESERVATION_US (2 * SECOND_US)
#define QUEUED_MAX_US (2 * SECOND_US)
/* How much work is queued for each slot when tasks are short. */
#define AHEAD_WORK_US (500 * MILLISECOND_US)
/* A seat is prefetched this long before it is needed, plus twice the time that fetching takes. */
#define PREFETCH_LEAD_US (2 * SECOND_US)
#define OFFER_LIFE_US (10 * MINUTE_US)
#define REFUSAL_LIFE_US (10 * SECOND_US)
/* After this, smaller tasks no longer overtake one that needs more of the machine. */
#define OVERTAKEN_MAX_US (30 * SECOND_US)

enum {
    AHEAD_PER_SLOT_MAX = 128,
    AHEAD_MAX = 512,
    /* The limit for one keeper is the lower, so one that judges no results stops only its jobs. */
    KEEPER_CLAIMS_MAX = 4096,
    CLAIMS_MAX = 8 * KEEPER_CLAIMS_MAX,
};

/* One plan in the making. */
struct slot_plan {
    struct seller_context *context;
    const struct seller_settings *settings;
    struct held_seats *seats;
    struct known_offers *offers;
    struct free_capacity left; /* After the runs, queued seats and reservations so far. */
};

struct offer_choice {
    struct known_offer *offer; /* NULL if there is none to ask for. */
    double priority;
    uint32_t rival_runners; /* The fewest runners among the other offers; MAC_MAX if none. */
};

/* What is already promised. */

static struct free_capacity capacity_beside_runs(const struct held_seats *seats) {
    struct free_capacity left = capacity_total(seats->context->settings);
    EACH_MEMBER (const struct held_seat, seat, &seats->running)
        capacity_take(&left, &seat->call->terms.resources, 1);
    return left;
}

static void start_queued(struct slot_plan *plan) {
    struct free_capacity idle = plan->left;
    EACH_MEMBER (struct held_seat, seat, &plan->seats->queued) {
        const struct resources *needs = &seat->call->terms.resources;
        if (seat->ahead && env_now(plan->context->env) < seat->connection->backoff_until_us) {
            held_seat_release(seat); /* It would meet the same fault, and count against us. */
        } else if (idle.slots > 0 && capacity_fits(&idle, needs) > 0) {
            capacity_take(&idle, needs, 1);
            capacity_take(&plan->left, needs, 1);
            held_seat_start(seat);
        } else if (held_seat_prefetches(seat)) {
            continue;
        } else if (context_wait_until(plan->context, seat->since_us + QUEUED_MAX_US)) {
            capacity_take(&plan->left, needs, 1);
        } else {
            connection_forget_run_time(seat->connection);
            held_seat_release(seat);
        }
    }
}

/* The next seat of such an offer is asked for near the end of a run, however long that is. */
static bool is_kept_for_prefetch(const struct slot_plan *plan, const struct known_offer *offer) {
    const struct keeper_connection *connection =
        connection_find(plan->offers->connections, &offer->keeper);
    return !offer->refused && offer->own_inputs && connection != NULL &&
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
        } else if (context_wait_until(plan->context, request->sent_us + RESERVATION_US)) {
            capacity_take(&plan->left, &offer->needs,
                          request->want.now - MIN(request->granted, request->want.now));
            asking = true;
        }
    }
    return asking;
}

/* Choosing an offer. */

/* After the seller's own faults, or while that keeper leaves too many results unjudged. */
static bool is_backing_off(struct slot_plan *plan, const struct public_key *keeper) {
    const struct keeper_connections *connections = plan->offers->connections;
    bool possible = env_now(plan->context->env) < connections->backoff_until_us ||
                    plan->seats->claims >= KEEPER_CLAIMS_MAX;
    const struct keeper_connection *connection =
        possible ? connection_find(connections, keeper) : NULL;
    return connection != NULL && (connection->claims >= KEEPER_CLAIMS_MAX ||
                                  context_wait_until(plan->context, connection->backoff_until_us));
}

/* How many more seats the buyer's credit covers, beyond those that are held or asked for. */
static uint32_t seats_on_credit(const struct slot_plan *plan, const struct call *call) {
    if (!debts_limit(plan->offers->debts, call))
        return UINT32_MAX;
    int64_t pending = 0;
    EACH_MEMBER (const struct keeper_connection, connection, &plan->offers->connections->all)
        pending += held_seats_pending_credits(connection, &call->buyer) +
                   requests_pending_credits(connection, &call->buyer);
    return debts_rewards_left(plan->offers->debts, call, pending);
}

/* The offer of a buyer with no credit left at all passes, so that `choose` declines it. */
static bool can_be_asked(struct slot_plan *plan, const struct known_offer *offer) {
    uint32_t runners = offer->advert.fewest_runners;
    return !known_offer_is_requested(offer) && !offer->refused &&
           !context_wait_until(plan->context, offer->request.not_before_us) &&
           !is_backing_off(plan, &offer->keeper) &&
           (runners == 0 || runners < known_offer_runners_below(offer, plan->seats)) &&
           (seats_on_credit(plan, offer->call) > 0 ||
            debts_rewards_left(plan->offers->debts, offer->call, 0) == 0);
}

/* Makes `offer` the choice if it is better: by fewest runners, then by the policy, and then by
 * which was asked longer ago. Returns the loser, or NULL if there was no choice before. */
static const struct known_offer *compare(const struct slot_plan *plan, struct offer_choice *choice,
                                         struct known_offer *offer) {
    const struct known_offer *best = choice->offer;
    int64_t more_runners = best != NULL && plan->settings->fewest_runners
                               ? (int64_t)offer->advert.fewest_runners - best->advert.fewest_runners
                               : 0;
    if (more_runners > 0)
        return offer;
    struct candidate candidate = known_offer_candidate(offer, plan->seats);
    double priority = plan->settings->policy->priority(&candidate);
    if (best != NULL && more_runners == 0 &&
        (priority != choice->priority ? priority < choice->priority
                                      : offer->request.sent_us >= best->request.sent_us))
        return offer;
    choice->offer = offer;
    choice->priority = priority;
    return best;
}

static struct offer_choice best_offer(struct slot_plan *plan, const struct free_capacity *within) {
    struct offer_choice choice = {.rival_runners = MAC_MAX};
    EACH_MEMBER (struct known_offer, offer, &plan->offers->all) {
        if ((within != NULL && capacity_fits(within, &offer->needs) == 0) ||
            !can_be_asked(plan, offer))
            continue;
        const struct known_offer *rival = compare(plan, &choice, offer);
        if (rival != NULL)
            choice.rival_runners = MIN(choice.rival_runners, rival->advert.fewest_runners);
    }
    return choice;
}

/* The best offer that fits `within`, or the best of all if that is NULL. Prices, debts and
 * deadlines change, so the winner is checked again, and freed if it is no longer acceptable. */
static struct offer_choice choose(struct slot_plan *plan, const struct free_capacity *within) {
    for (;;) {
        struct offer_choice choice = best_offer(plan, within);
        if (choice.offer == NULL || known_offer_recheck(plan->offers, choice.offer))
            return choice;
        known_offer_free(choice.offer);
    }
}

/* Prefetching. */

/* A slot is not promised to one buyer a whole run in advance. So a seat that has waited for long is
 * given back, when its turn comes, if a better offer of another buyer has been found since. */
static void give_way_to_newcomer(struct slot_plan *plan) {
    struct held_seat *seat = g_queue_peek_head(&plan->seats->queued);
    if (seat == NULL || !held_seat_prefetches(seat) || plan->left.slots <= 0 ||
        env_now(plan->context->env) < seat->since_us + QUEUED_MAX_US)
        return;
    const struct known_offer *best = choose(plan, &plan->left).offer;
    if (best == NULL || best->advert.fewest_runners > 0 || best->found_us <= seat->since_us ||
        public_key_equal(&best->call->buyer, &seat->call->buyer))
        return;
    EACH_MEMBER (struct held_seat, queued, &plan->seats->queued)
        if (held_seat_prefetches(queued))
            held_seat_release(queued);
}

static bool has_run_without_inputs(const struct held_seats *seats) {
    EACH_MEMBER (const struct held_seat, seat, &seats->running)
        if (seat->stage == HELD_RUNNING && !seat->started && !seat->awaits_memory)
            return true;
    return false;
}

/* One seat at a time, at most one for each run, and only when no run needs the bandwidth. */
static void prefetch_queued(const struct slot_plan *plan) {
    uint32_t left = plan->seats->running.length;
    EACH_MEMBER (struct held_seat, seat, &plan->seats->queued) {
        if (left-- == 0 || !held_seat_prefetches(seat) || seat->prefetching.ticket != 0)
            return;
        if (seat->prefetch != 0)
            continue;
        if (!has_run_without_inputs(plan->seats))
            held_seat_prefetch(seat, capacity_total(plan->settings).storage_bytes -
                                         capacity_beside_runs(plan->seats).storage_bytes);
        return;
    }
}

/* One for each run that should end soon, or a single one while an array's run time is unknown. */
static uint32_t seats_to_prefetch(const struct slot_plan *plan, const struct known_offer *offer) {
    const struct keeper_connection *connection =
        connection_find(plan->offers->connections, &offer->keeper);
    if (connection == NULL || !offer->own_inputs || offer->advert.fewest_runners > 0 ||
        plan->settings->brokers || has_run_without_inputs(plan->seats))
        return 0;
    int64_t lead_us = PREFETCH_LEAD_US + 2 * connection->longest_fetch_us;
    uint32_t ending = 0, unknown = 0;
    EACH_MEMBER (const struct held_seat, seat, &plan->seats->running) {
        if (seat->expected_run_us == 0)
            unknown |= seat->call->terms.task_count > 1;
        else if (!context_wait_until(plan->context,
                                     seat->since_us + seat->expected_run_us - lead_us))
            ending++;
    }
    struct free_capacity machine = capacity_total(plan->settings);
    uint32_t target = MIN(MAX(ending, unknown), capacity_fits(&machine, &offer->needs));
    return target - MIN(plan->seats->queued.length, target);
}

/* Asking for seats. */

/* Seats to queue, so that short tasks do not each wait for a round trip and a commit. */
static uint32_t seats_ahead(const struct slot_plan *plan, const struct known_offer *offer) {
    const struct keeper_connection *connection =
        connection_find(plan->offers->connections, &offer->keeper);
    if (!plan->settings->next_seat || connection == NULL || connection->mean_run_us == 0 ||
        offer->advert.fewest_runners > 0 || plan->settings->brokers)
        return 0;
    struct free_capacity machine = capacity_total(plan->settings);
    int64_t per_slot = MIN(AHEAD_WORK_US / connection->mean_run_us, AHEAD_PER_SLOT_MAX);
    uint32_t target = (uint32_t)MIN(per_slot * capacity_fits(&machine, &offer->needs), AHEAD_MAX);
    uint32_t queued = plan->seats->queued.length;
    return queued <= target / 2 ? target - queued : 0;
}

static void ask(struct slot_plan *plan, struct known_offer *offer, struct want want,
                bool for_yield) {
    uint32_t credit = seats_on_credit(plan, offer->call);
    want.now = MIN(want.now, credit);
    want.ahead = MIN(want.ahead, credit - want.now);
    want.runners_below = MIN(want.runners_below, known_offer_runners_below(offer, plan->seats));
    request_send(plan->offers->connections, offer, &want, for_yield);
    context_wait_until(plan->context, offer->request.sent_us + RESERVATION_US);
}

/* If another offer has as few runners, half of the free slots are left for it. */
static void ask_to_fill(struct slot_plan *plan, struct offer_choice choice) {
    struct known_offer *offer = choice.offer;
    struct want want = {.now = 1, .runners_below = MAC_MAX};
    if (plan->settings->next_seat) {
        uint32_t fit = capacity_fits(&plan->left, &offer->needs);
        bool shared = choice.rival_runners == offer->advert.fewest_runners;
        want.now = MIN(shared ? (fit + 1) / 2 : fit, offer->advert.free_seats);
        want.ahead = shared ? 0 : seats_ahead(plan, offer);
    }
    if (plan->settings->fewest_runners)
        want.runners_below = MAX(choice.rival_runners, offer->advert.fewest_runners) + 1;
    ask(plan, offer, want, false);
    capacity_take(&plan->left, &offer->needs, offer->request.want.now);
}

/* Whether capacity is held back for the `best` offer, which has a free first seat but does not fit
 * yet. Extra seats never overtake it, and first seats do so only for a while. */
static bool must_wait_for(const struct slot_plan *plan, const struct known_offer *best,
                          const struct known_offer *fitting) {
    return best != fitting && best->advert.fewest_runners == 0 &&
           (fitting->advert.fewest_runners > 0 ||
            env_now(plan->context->env) > best->found_us + OVERTAKEN_MAX_US);
}

/* Returns whether it asked for any seat. */
static bool fill_slots(struct slot_plan *plan) {
    bool asked = false;
    while (plan->left.slots > 0) {
        struct offer_choice choice = choose(plan, &plan->left);
        if (choice.offer == NULL || must_wait_for(plan, choose(plan, NULL).offer, choice.offer))
            break;
        ask_to_fill(plan, choice);
        asked = true;
        if (!plan->settings->next_seat)
            break;
    }
    return asked;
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
    struct free_capacity left = capacity_beside_runs(seats);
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
        ask(plan, offer, (struct want){.now = 1, .runners_below = seat->rank - 1}, true);
        return;
    }
    EACH_MEMBER (const struct held_seat, extra, &plan->seats->running)
        capacity_take(&without_all, &extra->call->terms.resources, -(int64_t)can_yield(extra));
    if (offer->advert.fewest_runners == 0 && capacity_fits(&without_all, &offer->needs) > 0)
        held_seat_offer_to_yield(seat, 0);
}

static bool gains_from_seats_ahead(const struct keeper_connections *connections) {
    EACH_MEMBER (const struct keeper_connection, connection, &connections->all)
        if (connection->own_inputs ||
            (connection->mean_run_us > 0 && connection->mean_run_us <= AHEAD_WORK_US))
            return true;
    return false;
}

/* When the best offer does not fit: trades an extra seat for it, or else queues its seats. */
static void yield_or_queue(struct slot_plan *plan) {
    struct held_seat *seat = seat_to_yield(plan->seats);
    if (plan->seats->yielding != NULL ||
        (seat == NULL && !gains_from_seats_ahead(plan->offers->connections)))
        return;
    struct known_offer *offer = choose(plan, NULL).offer;
    if (offer == NULL || capacity_fits(&plan->left, &offer->needs) > 0)
        return;
    if (seat != NULL && offer->advert.fewest_runners + 2 <= seat->rank) {
        if (!is_stopping_a_run(plan->seats))
            trade_seat(plan, seat, offer);
        return;
    }
    uint32_t ahead = offer->none_ahead ? 0 : seats_ahead(plan, offer);
    if (ahead == 0 && !offer->none_ahead)
        ahead = seats_to_prefetch(plan, offer);
    if (ahead > 0)
        ask(plan, offer, (struct want){.ahead = ahead, .runners_below = 1}, false);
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
    connections_tell_idle(connections, false);
}

static bool has_free_slot(const struct free_capacity *left) {
    return left->slots > 0 && left->cpus > 0;
}

static uint32_t interest_while_busy(const struct held_seats *seats) {
    const struct held_seat *seat = seat_to_yield(seats);
    return seat != NULL ? seat->rank : INTEREST_NONE;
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
    struct slot_plan plan = {context, context->settings, seats, offers,
                             capacity_beside_runs(seats)};
    bool next_seat = context->settings->next_seat;
    give_way_to_newcomer(&plan);
    start_queued(&plan);
    prefetch_queued(&plan);
    bool has_empty_slot = has_free_slot(&plan.left);
    bool asking = review_offers(&plan);
    if (next_seat || !(asking || search->crawling))
        asking |= fill_slots(&plan);
    if (!asking)
        yield_or_queue(&plan);

    /* Reserved slots count as taken, so that the seller neither crawls nor invites more offers. In
     * the paper's market they count as free, since turning idle again would start a new crawl. */
    bool idle = next_seat ? has_free_slot(&plan.left) : has_empty_slot;
    search_set_interest(search, idle ? INTEREST_ANY : interest_while_busy(seats));
    connections_tell_idle(offers->connections, idle && next_seat);
}
