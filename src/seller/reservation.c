#include "seller/reservation.h"

#include "seller/filling.h"

#define RESERVE_PAUSE_MAX_US (5 * MINUTE_US)

/* An offer that is being asked for is left out of the ranking, though it may be the best. */
static bool has_to_wait(const struct slot_plan *plan) {
    EACH_MEMBER (const struct known_offer, offer, &plan->offers->all)
        if (known_offer_is_requested(offer) &&
            (offer->request.want.reserves || offer->request.want.now > 0) &&
            context_wait_until(plan->context, offer->request.sent_us + ANSWER_WAIT_US))
            return true;
    return false;
}

/* Whether other tasks could keep the offer out for ever: by taking the place of a run that frees
 * too little for it, or of a slot that is free already. */
static bool can_be_passed(const struct slot_plan *plan, const struct known_offer *offer) {
    struct free_capacity left = held_seats_capacity_left(plan->seats);
    EACH_MEMBER (const struct held_seat, seat, &plan->seats->running) {
        struct free_capacity freed = left;
        if (left.slots > 0)
            freed = (struct free_capacity){0};
        capacity_take(&freed, &seat->call->terms.resources, -1);
        if (capacity_fits(&freed, &offer->needs) == 0)
            return capacity_fits(&left, &offer->needs) == 0;
    }
    return false;
}

/* The fuller a seller is, the later it asks, so that the emptiest gets the task. */
static int64_t reserve_delay_us(const struct slot_plan *plan) {
    const struct held_seat *oldest = plan->seats->running.head->data;
    int64_t run_us = env_now(plan->context->env) - oldest->since_us;
    uint32_t slots = plan->settings->slots;
    return MIN(run_us, RESERVE_DELAY_MAX_US) * MIN(plan->seats->running.length, slots) / slots;
}

/* A seller that others have long been ahead of asks less often. */
static int64_t ask_at_us(const struct known_offer *offer) {
    const struct offer_request *last = &offer->request;
    int64_t pause_us =
        last->want.reserves && last->granted == 0 ? (last->sent_us - offer->found_us) / 2 : 0;
    return MAX(offer->reserve_at_us, last->sent_us + MIN(pause_us, RESERVE_PAUSE_MAX_US));
}

bool reservation_ask(struct slot_plan *plan) {
    if (!plan->settings->next_seat || plan->settings->brokers || plan->seats->running.length == 0 ||
        plan->settings->slots == 1 || held_seats_reserved(plan->seats) != NULL)
        return false;
    struct known_offer *best = ranking_choose(plan, NULL).offer;
    if (best == NULL || best->advert.fewest_runners > 0 ||
        capacity_fits(&plan->left, &best->needs) > 0 || !can_be_passed(plan, best) ||
        has_to_wait(plan))
        return false;
    if (best->reserve_at_us == 0)
        best->reserve_at_us = env_now(plan->context->env) + reserve_delay_us(plan);
    if (context_wait_until(plan->context, ask_at_us(best)))
        return false;
    ranking_ask(plan, best, (struct want){.ahead = 1, .runners_below = 1, .reserves = true}, false);
    capacity_take(&plan->left, &best->needs, 1);
    return true;
}

/* When the runs that keep the reserved seat waiting should have ended; 0 if that is not known. */
static int64_t room_due_us(const struct slot_plan *plan, const struct held_seat *reserved) {
    int64_t due_us = 0;
    EACH_MEMBER (const struct held_seat, seat, &plan->seats->running) {
        int64_t end_us = seat->since_us + seat->expected_run_us;
        struct free_capacity then = capacity_total(plan->settings);
        EACH_MEMBER (const struct held_seat, other, &plan->seats->running)
            if (other->since_us + other->expected_run_us > end_us)
                capacity_take(&then, &other->call->terms.resources, 1);
        if (capacity_fits(&then, &reserved->call->terms.resources) > 0 &&
            (due_us == 0 || end_us < due_us))
            due_us = end_us;
    }
    return due_us;
}

/* What is free now, and is not needed for the reserved seat at `due_us` either. */
static struct free_capacity room_to_spare(const struct slot_plan *plan, struct free_capacity free,
                                          int64_t due_us) {
    struct free_capacity then = plan->left;
    EACH_MEMBER (const struct held_seat, seat, &plan->seats->running)
        if (seat->since_us + seat->expected_run_us <= due_us)
            capacity_take(&then, &seat->call->terms.resources, -1);
    return capacity_least(free, then);
}

bool reservation_fill_gap(struct slot_plan *plan) {
    const struct held_seat *reserved = held_seats_reserved(plan->seats);
    if (reserved == NULL)
        return false;
    int64_t due_us = room_due_us(plan, reserved);
    if (due_us <= env_now(plan->context->env))
        return false;
    struct slot_plan brief = *plan, beside = *plan;
    capacity_take(&brief.left, &reserved->call->terms.resources, -1);
    brief.room_due_us = due_us;
    beside.left = room_to_spare(plan, brief.left, due_us);
    if (!filling_ask(&brief) && !filling_ask(&beside))
        return false;
    plan->left = (struct free_capacity){0}; /* The answer brings a new plan. */
    return true;
}
