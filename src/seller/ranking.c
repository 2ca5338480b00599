#include "seller/ranking.h"

#include "market/passing.h"

bool ranking_is_backing_off(struct slot_plan *plan, const struct public_key *keeper) {
    const struct keeper_connections *connections = plan->offers->connections;
    bool possible = env_now(plan->context->env) < connections->backoff_until_us ||
                    plan->seats->claims >= KEEPER_CLAIMS_MAX;
    const struct keeper_connection *connection =
        possible ? connection_find(connections, keeper) : NULL;
    return connection != NULL && (connection->claims >= KEEPER_CLAIMS_MAX ||
                                  context_wait_until(plan->context, connection->backoff_until_us));
}

uint32_t ranking_seats_on_credit(const struct slot_plan *plan, const struct call *call) {
    if (!debts_limit(plan->offers->debts, call))
        return UINT32_MAX;
    int64_t pending = 0;
    EACH_MEMBER (const struct keeper_connection, connection, &plan->offers->connections->all)
        pending += held_seats_pending_credits(connection, &call->buyer) +
                   requests_pending_credits(connection, &call->buyer);
    return debts_rewards_left(plan->offers->debts, call, pending);
}

/* The offer of a buyer with no credit left at all passes, so that ranking_choose declines it. */
static bool can_be_asked(struct slot_plan *plan, const struct known_offer *offer) {
    uint32_t runners = offer->advert.fewest_runners;
    return !known_offer_is_requested(offer) && !offer->refused &&
           !context_wait_until(plan->context, offer->request.not_before_us) &&
           !ranking_is_backing_off(plan, &offer->keeper) &&
           (runners == 0 || runners < known_offer_runners_below(offer, plan->seats)) &&
           (ranking_seats_on_credit(plan, offer->call) > 0 ||
            debts_rewards_left(plan->offers->debts, offer->call, 0) == 0);
}

/* Positive if `offer` is the better of two with as many runners. Where the policy sees no
 * difference, kinds share the machine. */
static double preference(const struct slot_plan *plan, const struct offer_choice *choice,
                         const struct known_offer *offer, double priority) {
    const struct known_offer *best = choice->offer;
    if (offer->advert.only_queued != best->advert.only_queued)
        return best->advert.only_queued - offer->advert.only_queued;
    if (priority != choice->priority)
        return priority - choice->priority;
    if (offer->doubted != best->doubted)
        return best->doubted - offer->doubted;
    double lead_s = held_seats_kind_share_s(plan->seats, &best->kind) -
                    held_seats_kind_share_s(plan->seats, &offer->kind);
    return lead_s != 0 ? lead_s : (double)(best->request.sent_us - offer->request.sent_us);
}

/* Makes `offer` the choice if it is better. Returns the loser, or NULL if there was no choice. */
static const struct known_offer *compare(const struct slot_plan *plan, struct offer_choice *choice,
                                         struct known_offer *offer) {
    const struct known_offer *best = choice->offer;
    int64_t more_runners = best != NULL && plan->settings->fewest_runners
                               ? (int64_t)offer->advert.fewest_runners - best->advert.fewest_runners
                               : 0;
    if (more_runners > 0)
        return offer;
    struct candidate candidate = known_offer_candidate(offer, plan->seats);
    double priority = policy_priority(plan->settings, &candidate);
    if (best != NULL && more_runners == 0 && preference(plan, choice, offer, priority) <= 0)
        return offer;
    choice->offer = offer;
    choice->priority = priority;
    return best;
}

/* By its time limit, or else by its longest run so far. */
static bool ends_in_time(const struct slot_plan *plan, const struct known_offer *offer) {
    if (plan->room_due_us == 0)
        return true;
    int64_t limit_us = offer->call->terms.time_limit_us, longest_us = offer->advert.longest_run_us;
    int64_t run_us =
        longest_us > 0 && (limit_us == 0 || longest_us < limit_us) ? longest_us : limit_us;
    return run_us > 0 && env_now(plan->context->env) + run_us <= plan->room_due_us;
}

static bool is_eligible(struct slot_plan *plan, const struct known_offer *offer,
                        const struct free_capacity *within) {
    return (within == NULL || capacity_fits(within, &offer->needs) > 0) &&
           ends_in_time(plan, offer) && can_be_asked(plan, offer);
}

/* Whether its buyer has a more urgent task that could have the room, or is being asked for. */
static bool is_outranked(struct slot_plan *plan, const struct known_offer *offer,
                         const struct free_capacity *within) {
    EACH_MEMBER (const struct known_offer, other, &plan->offers->all) {
        if (other->advert.priority <= offer->advert.priority || other->advert.fewest_runners > 0 ||
            other->advert.only_queued ||
            !public_key_equal(&other->call->buyer, &offer->call->buyer))
            continue;
        if (known_offer_is_requested(other)
                ? context_wait_until(plan->context, other->request.sent_us + ANSWER_WAIT_US)
                : is_eligible(plan, other, within))
            return true;
    }
    return false;
}

static struct waiting_task waiting_task_of(const struct slot_plan *plan,
                                           const struct known_offer *offer) {
    return (struct waiting_task){.work_us = offer->advert.work_us,
                                 .age_us = offer->advert.age_us + env_now(plan->context->env) -
                                           offer->heard_us,
                                 .cpus = MAX(offer->needs.cpus, 1)};
}

/* Room for a wide task takes long to make again, once narrower ones have split it. */
static bool passes_as_wider(const struct slot_plan *plan, const struct known_offer *wide,
                            const struct known_offer *narrow) {
    return wide->needs.cpus > MAX(narrow->needs.cpus, 1) &&
           can_be_passed_within(waiting_task_of(plan, narrow), PASSED_BY_OTHERS_RUNS) &&
           capacity_fits(&plan->left, &wide->needs) > 0;
}

static double run_s_of(const struct slot_plan *plan, const struct known_offer *offer) {
    return (double)offer->advert.work_us / SECOND_US / seller_speed(plan->settings);
}

/* Passing changes the order of turns, and must not change the shares. So it ends once the passer is
 * a round of the other's runs ahead. */
static bool is_within_share(const struct slot_plan *plan, const struct known_offer *passer,
                            const struct known_offer *offer, bool same_buyer) {
    const struct held_seats *seats = plan->seats;
    double lead_s = same_buyer ? held_seats_kind_share_s(seats, &passer->kind) -
                                     held_seats_kind_share_s(seats, &offer->kind)
                               : held_seats_share_s(seats, &passer->call->buyer) -
                                     held_seats_share_s(seats, &offer->call->buyer);
    return lead_s < run_s_of(plan, offer) * MAX(plan->settings->slots, offer->needs.cpus);
}

/* The other policies state an order of their own. */
static bool passes(const struct slot_plan *plan, const struct known_offer *passer,
                   const struct known_offer *offer) {
    bool same_buyer = public_key_equal(&passer->call->buyer, &offer->call->buyer);
    if (plan->settings->policy != &fair_policy || id_equal(&passer->call->id, &offer->call->id) ||
        (same_buyer && passer->advert.priority < offer->advert.priority))
        return false;
    return (passes_as_wider(plan, passer, offer) ||
            (passes_as_shorter(waiting_task_of(plan, passer), waiting_task_of(plan, offer),
                               same_buyer ? PASSED_BY_OWN_BUYER_RUNS : PASSED_BY_OTHERS_RUNS) &&
             !passes_as_wider(plan, offer, passer))) &&
           is_within_share(plan, passer, offer, same_buyer);
}

static bool is_passed(struct slot_plan *plan, const struct known_offer *offer,
                      const struct free_capacity *within) {
    if (offer->advert.fewest_runners > 0 ||
        !can_be_passed_within(waiting_task_of(plan, offer), PASSED_BY_OWN_BUYER_RUNS))
        return false;
    EACH_MEMBER (const struct known_offer, other, &plan->offers->all)
        if (other->advert.fewest_runners == 0 && !other->advert.only_queued && !other->doubted &&
            passes(plan, other, offer) && is_eligible(plan, other, within))
            return true;
    return false;
}

static struct offer_choice best_offer(struct slot_plan *plan, const struct free_capacity *within) {
    struct offer_choice choice = {.rival_runners = MAC_MAX}, passed = choice;
    int32_t top_priority = INT32_MIN;
    EACH_MEMBER (const struct known_offer, offer, &plan->offers->all)
        top_priority = MAX(top_priority, offer->advert.priority);
    EACH_MEMBER (struct known_offer, offer, &plan->offers->all) {
        if (!is_eligible(plan, offer, within) ||
            (offer->advert.priority < top_priority && is_outranked(plan, offer, within)))
            continue;
        struct offer_choice *among = is_passed(plan, offer, within) ? &passed : &choice;
        if (among == &passed)
            held_seats_note_passed(plan->seats, run_s_of(plan, offer));
        const struct known_offer *rival = compare(plan, among, offer);
        if (rival != NULL)
            among->rival_runners = MIN(among->rival_runners, rival->advert.fewest_runners);
    }
    /* Offers can pass each other in a circle, or be passed by one that is outranked. */
    bool has_first_seat = choice.offer != NULL && choice.offer->advert.fewest_runners == 0 &&
                          !choice.offer->advert.only_queued;
    return has_first_seat || passed.offer == NULL ? choice : passed;
}

struct offer_choice ranking_choose(struct slot_plan *plan, const struct free_capacity *within) {
    for (;;) {
        struct offer_choice choice = best_offer(plan, within);
        if (choice.offer == NULL || known_offer_recheck(plan->offers, choice.offer))
            return choice;
        known_offer_free(choice.offer);
    }
}

void ranking_ask(struct slot_plan *plan, struct known_offer *offer, struct want want,
                 bool for_yield) {
    uint32_t credit = ranking_seats_on_credit(plan, offer->call);
    want.now = MIN(want.now, credit);
    want.ahead = MIN(want.ahead, credit - want.now);
    want.runners_below = MIN(want.runners_below, known_offer_runners_below(offer, plan->seats));
    request_send(plan->offers->connections, offer, &want, for_yield);
    context_wait_until(plan->context, offer->request.sent_us + ANSWER_WAIT_US);
}
