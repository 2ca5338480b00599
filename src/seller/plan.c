/* What the seller does with its slots: which seats to start, ask for, yield and give back. */
#include "seller/room.h"
#include "seller/stall.h"

/* How long a keeper has to answer before the slots set aside for it go to others. */
#define RESERVATION_US (2 * SECOND_US)
#define QUEUED_MAX_US (2 * SECOND_US)
#define AHEAD_WORK_US (500 * MILLISECOND_US)
#define LEAD_LIFE_US (10 * MINUTE_US)
#define REFUSAL_LIFE_US (10 * SECOND_US)
/* After this, smaller tasks no longer overtake one that needs more of the machine. */
#define OVERTAKEN_MAX_US (30 * SECOND_US)

enum {
    AHEAD_PER_SLOT_MAX = 128,
    AHEAD_MAX = 512,
    /* A keeper that judges no results stops only its own jobs. */
    KEEPER_CLAIMS_MAX = 4096,
    CLAIMS_MAX = 8 * KEEPER_CLAIMS_MAX,
};

static void plan_again_at(struct seller *seller, int64_t when_us) {
    timer_start_within(seller->env, &seller->plan, when_us - env_now(seller->env));
}

/* Whether the moment is still to come; if so, the plan is made again then. */
static bool is_before(struct seller *seller, int64_t when_us) {
    if (env_now(seller->env) >= when_us)
        return false;
    plan_again_at(seller, when_us);
    return true;
}

static struct room room_beside_runs(const struct seller *seller) {
    struct room room = room_whole(seller->settings);
    EACH_MEMBER (const struct held_seat, seat, &seller->running)
        room_take(&room, &seat->call->terms.resources, 1);
    return room;
}

static void start_queued(struct seller *seller, struct room *room) {
    struct room idle = *room;
    EACH_MEMBER (struct held_seat, seat, &seller->queued) {
        const struct resources *needs = &seat->call->terms.resources;
        if (idle.slots > 0 && room_fits(&idle, needs) > 0) {
            room_take(&idle, needs, 1);
            room_take(room, needs, 1);
            held_seat_start(seat);
        } else if (is_before(seller, seat->since_us + QUEUED_MAX_US)) {
            room_take(room, needs, 1);
        } else {
            seat->patron->mean_run_us = 0;
            held_seat_give_back(seat);
        }
    }
}

static bool holds_reservation(struct seller *seller, const struct lead *lead) {
    return lead->patron != NULL && is_before(seller, lead->asked_us + RESERVATION_US);
}

/* Returns whether some request is still to be answered. */
static bool review_leads(struct seller *seller, struct room *room) {
    bool asking = false;
    EACH_MEMBER (struct lead, lead, &seller->leads) {
        int64_t life_us = lead->refused ? REFUSAL_LIFE_US : LEAD_LIFE_US;
        if (holds_reservation(seller, lead)) {
            room_take(room, &lead->needs, lead->want.now - MIN(lead->granted, lead->want.now));
            asking = true;
        } else if (lead->patron == NULL && env_now(seller->env) > lead->heard_us + life_us) {
            lead_free(lead);
        }
    }
    return asking;
}

/* After its own faults, or while that keeper leaves too many results unjudged. */
static bool is_resting_from(struct seller *seller, const struct public_key *keeper) {
    bool possible =
        env_now(seller->env) < seller->resting_until_us || seller->claims >= KEEPER_CLAIMS_MAX;
    const struct patron *patron = possible ? patron_find(seller, keeper) : NULL;
    return patron != NULL &&
           (patron->claims >= KEEPER_CLAIMS_MAX || is_before(seller, patron->resting_until_us));
}

static bool can_be_asked(struct seller *seller, const struct lead *lead) {
    uint32_t runners = lead->advert.fewest_runners;
    return lead->patron == NULL && !lead->refused && !is_before(seller, lead->not_before_us) &&
           !is_resting_from(seller, &lead->keeper) &&
           (runners == 0 || runners < seller_runners_below(seller, lead)) &&
           (account_credit_left(seller, lead->call, true) > 0 ||
            account_credit_left(seller, lead->call, false) == 0);
}

struct choice {
    struct lead *lead;
    double appeal;
    uint32_t rival_runners; /* The fewest runners among the other leads; MAC_MAX if none. */
};

/* Makes `lead` the choice if it is the better, and returns the one that is not. */
static const struct lead *weigh(const struct seller *seller, struct choice *choice,
                                struct lead *lead) {
    const struct lead *best = choice->lead;
    int64_t more_runners = best != NULL && seller->settings->fewest_runners
                               ? (int64_t)lead->advert.fewest_runners - best->advert.fewest_runners
                               : 0;
    if (more_runners > 0)
        return lead;
    struct prospect prospect = seller_prospect(seller, lead);
    double appeal = seller->settings->policy->appeal(&prospect);
    if (best != NULL && more_runners == 0 &&
        (appeal != choice->appeal ? appeal < choice->appeal : lead->asked_us >= best->asked_us))
        return lead;
    choice->lead = lead;
    choice->appeal = appeal;
    return best;
}

/* The best lead that fits in `room`, or the best of all if that is NULL. */
static struct choice choose_once(struct seller *seller, const struct room *room) {
    struct choice choice = {.rival_runners = MAC_MAX};
    EACH_MEMBER (struct lead, lead, &seller->leads) {
        if ((room != NULL && room_fits(room, &lead->needs) == 0) || !can_be_asked(seller, lead))
            continue;
        const struct lead *rival = weigh(seller, &choice, lead);
        if (rival != NULL)
            choice.rival_runners = MIN(choice.rival_runners, rival->advert.fewest_runners);
    }
    return choice;
}

/* Prices, debts and deadlines move, so the winner is checked once more. */
static struct choice choose(struct seller *seller, const struct room *room) {
    struct choice choice = choose_once(seller, room);
    while (choice.lead != NULL && !lead_still_wanted(seller, choice.lead))
        choice = choose_once(seller, room);
    return choice;
}

/* Seats to queue, so that short tasks do not each wait for a round trip and a commit. */
static uint32_t seats_ahead(const struct seller *seller, const struct lead *lead) {
    const struct patron *patron = patron_find(seller, &lead->keeper);
    if (!seller->settings->next_seat || patron == NULL || patron->mean_run_us == 0 ||
        lead->advert.fewest_runners > 0 || seller->settings->brokers)
        return 0;
    struct room machine = room_whole(seller->settings);
    int64_t per_slot = MIN(AHEAD_WORK_US / patron->mean_run_us, AHEAD_PER_SLOT_MAX);
    uint32_t target = (uint32_t)MIN(per_slot * room_fits(&machine, &lead->needs), AHEAD_MAX);
    return seller->queued.length <= target / 2 ? target - seller->queued.length : 0;
}

static void ask(struct seller *seller, struct lead *lead, struct want want, bool for_yield) {
    uint32_t credit = account_credit_left(seller, lead->call, true);
    want.now = MIN(want.now, credit);
    want.ahead = MIN(want.ahead, credit - want.now);
    want.runners_below = MIN(want.runners_below, seller_runners_below(seller, lead));
    lead_ask(seller, lead, &want, for_yield);
    plan_again_at(seller, lead->asked_us + RESERVATION_US);
}

static void ask_to_fill(struct seller *seller, struct room *room, struct choice choice) {
    struct lead *lead = choice.lead;
    struct want want = {.now = 1, .runners_below = MAC_MAX};
    if (seller->settings->next_seat) {
        uint32_t fit = room_fits(room, &lead->needs);
        bool shared = choice.rival_runners == lead->advert.fewest_runners;
        want.now = MIN(shared ? (fit + 1) / 2 : fit, lead->advert.free_seats);
        want.ahead = shared ? 0 : seats_ahead(seller, lead);
    }
    if (seller->settings->fewest_runners)
        want.runners_below = MAX(choice.rival_runners, lead->advert.fewest_runners) + 1;
    ask(seller, lead, want, false);
    room_take(room, &lead->needs, lead->want.now);
}

/* The best lead, if it lacks a runner and does not fit, is not overtaken by extra seats at all, nor
 * by first seats for long. */
static bool must_wait_for(struct seller *seller, const struct lead *best, const struct lead *next) {
    return best != next && best->advert.fewest_runners == 0 &&
           (next->advert.fewest_runners > 0 ||
            env_now(seller->env) > best->found_us + OVERTAKEN_MAX_US);
}

static bool fill_slots(struct seller *seller, struct room *room) {
    bool asked = false;
    while (room->slots > 0) {
        struct choice choice = choose(seller, room);
        if (choice.lead == NULL || must_wait_for(seller, choose(seller, NULL).lead, choice.lead))
            break;
        ask_to_fill(seller, room, choice);
        asked = true;
        if (!seller->settings->next_seat)
            break;
    }
    return asked;
}

static bool can_yield(const struct held_seat *seat) {
    return seat->stage == SEAT_RUNNING && seat->rank >= 2 && seat->patron->link.open;
}

/* The youngest run on the most crowded task. */
static struct held_seat *most_dispensable(const struct seller *seller) {
    struct held_seat *chosen = NULL;
    EACH_MEMBER (struct held_seat, seat, &seller->running)
        if (can_yield(seat) && (chosen == NULL || seat->rank >= chosen->rank))
            chosen = seat;
    return seller->settings->fewest_runners ? chosen : NULL;
}

void seller_yield_for(const struct held_seat *granted) {
    struct seller *seller = granted->seller;
    struct room room = room_beside_runs(seller);
    struct held_seat *seat = most_dispensable(seller);
    if (seat != NULL && seller->yielding == NULL &&
        room_fits(&room, &granted->call->terms.resources) == 0)
        held_seat_offer_to_yield(seat, granted->rank - 1);
}

static bool is_stopping_a_run(const struct seller *seller) {
    EACH_MEMBER (const struct held_seat, seat, &seller->running)
        if (seat->stage == SEAT_STOPPING)
            return true;
    return false;
}

/* The new seat is secured before the old one goes, or many sellers would drop work for one task.
 * Only a task that needs the room of several runs has them cleared first. */
static void make_way_for(struct seller *seller, struct room room, struct lead *lead,
                         struct held_seat *seat) {
    struct room without_one = room, without_all = room;
    room_take(&without_one, &seat->call->terms.resources, -1);
    if (room_fits(&without_one, &lead->needs) > 0) {
        ask(seller, lead, (struct want){.now = 1, .runners_below = seat->rank - 1}, true);
        return;
    }
    EACH_MEMBER (const struct held_seat, extra, &seller->running)
        room_take(&without_all, &extra->call->terms.resources, -(int64_t)can_yield(extra));
    if (lead->advert.fewest_runners == 0 && room_fits(&without_all, &lead->needs) > 0)
        held_seat_offer_to_yield(seat, 0);
}

static bool has_short_runs(const struct seller *seller) {
    EACH_MEMBER (const struct patron, patron, &seller->patrons)
        if (patron->mean_run_us > 0 && patron->mean_run_us <= AHEAD_WORK_US)
            return true;
    return false;
}

/* With every slot taken: trade an extra seat for a needier task, or else queue more work. */
static void improve(struct seller *seller, const struct room *room) {
    struct held_seat *seat = most_dispensable(seller);
    if (seller->yielding != NULL || (seat == NULL && !has_short_runs(seller)))
        return;
    struct lead *lead = choose(seller, NULL).lead;
    if (lead == NULL || room_fits(room, &lead->needs) > 0)
        return;
    if (seat != NULL && lead->advert.fewest_runners + 2 <= seat->rank) {
        if (!is_stopping_a_run(seller))
            make_way_for(seller, *room, lead, seat);
        return;
    }
    uint32_t ahead = lead->none_ahead ? 0 : seats_ahead(seller, lead);
    if (ahead > 0)
        ask(seller, lead, (struct want){.ahead = ahead, .runners_below = 1}, false);
}

static uint32_t appetite(struct seller *seller, bool idle) {
    seller->looking = seller->looking && is_before(seller, seller->looked_us + RESERVATION_US);
    if (idle || seller->looking)
        return APPETITE_IDLE;
    const struct held_seat *seat = most_dispensable(seller);
    return seat != NULL ? seat->rank : APPETITE_NONE;
}

static void announce(struct seller *seller, uint32_t hunger, bool idle) {
    crawler_set_appetite(seller->crawler, hunger);
    EACH_MEMBER (struct patron, patron, &seller->patrons)
        patron_tell_idle(patron, idle && seller->settings->next_seat);
}

static void stand_down(struct seller *seller) {
    EACH_MEMBER (struct held_seat, queued, &seller->queued)
        held_seat_give_back(queued);
    EACH_MEMBER (struct held_seat, seat, &seller->running)
        if (!seller_is_open(seller))
            held_seat_give_back(seat);
    announce(seller, APPETITE_NONE, false);
}

static bool has_spare_slot(const struct room *room) {
    return room->slots > 0 && room->cpus > 0;
}

void seller_plan(void *owner) {
    struct seller *seller = owner;
    if (!seller_is_open(seller) || seller->presence.draining || seller->claims >= CLAIMS_MAX) {
        stand_down(seller);
        return;
    }
    struct room room = room_beside_runs(seller);
    start_queued(seller, &room);
    bool has_empty_slot = has_spare_slot(&room);
    bool asking = review_leads(seller, &room);
    if (seller->settings->next_seat || !(asking || seller->crawling))
        asking |= fill_slots(seller, &room);
    if (!asking)
        improve(seller, &room);
    /* A seller that is about to be served neither crawls nor invites more offers. One that takes a
     * task from each crawl stays as it is, since turning idle again would crawl again. */
    bool idle = seller->settings->next_seat ? has_spare_slot(&room) : has_empty_slot;
    announce(seller, appetite(seller, idle), idle);
}
