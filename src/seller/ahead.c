#include "seller/ahead.h"

/* How much work is queued for each slot when tasks are short. */
#define AHEAD_WORK_US (500 * MILLISECOND_US)
/* A seat is prefetched this long before it is needed, plus twice the time that fetching takes. */
#define PREFETCH_LEAD_US (2 * SECOND_US)
/* From this round trip on, even small inputs are worth fetching early. */
#define DISTANT_US (2 * MILLISECOND_US)
/* Beside a longer run, the pause until the next one is ready does not matter. */
#define FOLLOWED_RUN_US (SLOT_WAIT_US / 5)

enum {
    AHEAD_PER_SLOT_MAX = 128,
    AHEAD_MAX = 512,
    PREFETCHES_PER_RUN = 4,
    ROUND_TRIPS_PER_FETCH = 6,
};

/* Whether the offer's buyer is behind the seat's by a whole run, or the offer is the more urgent.
 */
static bool is_due_more(const struct slot_plan *plan, const struct known_offer *offer,
                        const struct held_seat *seat) {
    if (public_key_equal(&offer->call->buyer, &seat->call->buyer))
        return offer->advert.priority > seat->priority;
    double run_s =
        (double)seat->expected_run_us / SECOND_US * MAX(seat->call->terms.resources.cpus, 1);
    return held_seats_share_s(plan->seats, &seat->call->buyer) >=
           held_seats_share_s(plan->seats, &offer->call->buyer) + run_s;
}

void ahead_give_way(struct slot_plan *plan) {
    struct held_seat *seat = g_queue_peek_head(&plan->seats->queued);
    if (seat == NULL || !held_seat_prefetches(seat) || seat->reserved || plan->left.slots <= 0 ||
        env_now(plan->context->env) < seat->since_us + QUEUED_MAX_US)
        return;
    const struct known_offer *best = ranking_choose(plan, &plan->left).offer;
    if (best == NULL || best->advert.fewest_runners > 0 || best->found_us <= seat->since_us ||
        !is_due_more(plan, best, seat))
        return;
    EACH_MEMBER (struct held_seat, queued, &plan->seats->queued)
        if (held_seat_prefetches(queued) && !queued->reserved)
            held_seat_release(queued);
}

/* A warm worker needs no new sandbox, and a checkpoint's clock would run during the wait. */
static bool is_plain(const struct held_seat *seat) {
    return !seat->call->terms.worker && !seat->call->terms.checkpoints;
}

static bool may_follow(const struct slot_plan *plan, const struct held_seat *seat,
                       const struct held_seat *leader) {
    return leader->started && leader->leader == NULL && leader->follower == NULL &&
           !leader->stopped && leader->connection == seat->connection && is_plain(leader) &&
           leader->call->terms.resources.cpus == seat->call->terms.resources.cpus &&
           env_now(plan->context->env) < leader->since_us + FOLLOWED_RUN_US;
}

void ahead_follow(const struct slot_plan *plan) {
    if (plan->settings->brokers || held_seats_reserved(plan->seats) != NULL)
        return;
    EACH_MEMBER (struct held_seat, leader, &plan->seats->running) {
        struct held_seat *seat = g_queue_peek_head(&plan->seats->queued);
        if (seat == NULL || !seat->ahead || !is_plain(seat) || seat->connection->mean_run_us == 0 ||
            seat->connection->mean_run_us > FOLLOWED_RUN_US)
            return;
        if (!may_follow(plan, seat, leader))
            continue;
        const struct resources *needs = &seat->call->terms.resources;
        struct free_capacity left = held_seats_capacity_left(plan->seats);
        capacity_take(&left, &(struct resources){.cpus = needs->cpus}, -1);
        if (capacity_fits(&left, needs) > 0)
            held_seat_follow(seat, leader);
    }
}

static bool has_run_without_inputs(const struct held_seats *seats) {
    EACH_MEMBER (const struct held_seat, seat, &seats->running)
        if (seat->stage == HELD_RUNNING && !seat->is_ready && !seat->awaits_memory)
            return true;
    return false;
}

static bool is_worth_prefetching(const struct slot_plan *plan, const struct held_seat *seat) {
    return held_seat_prefetches(seat) ||
           (seat->ahead && seat->call->terms.package_bytes > GRANTED_PACKAGE_BYTES_MAX &&
            dht_round_trip_us(plan->context->outbox->dht) >= DISTANT_US);
}

/* Whether fetches are brief, and distant enough that several hardly slow each other. */
static bool is_bound_by_latency(const struct slot_plan *plan, const struct held_seat *seat) {
    int64_t round_trip_us = dht_round_trip_us(plan->context->outbox->dht);
    return !seat->own_inputs ||
           (round_trip_us >= DISTANT_US && seat->connection->table->longest_fetch_us > 0 &&
            seat->connection->table->longest_fetch_us <=
                MAX(ROUND_TRIPS_PER_FETCH * round_trip_us, QUEUED_MAX_US));
}

/* Otherwise it is one seat at a time, at most one for each run, and only when no run needs the
 * bandwidth. */
void ahead_prefetch(const struct slot_plan *plan) {
    uint32_t place = 0;
    EACH_MEMBER (struct held_seat, seat, &plan->seats->queued) {
        if (!is_worth_prefetching(plan, seat))
            continue;
        bool overlaps = is_bound_by_latency(plan, seat);
        if (place++ >= plan->seats->running.length * (overlaps ? PREFETCHES_PER_RUN : 1) ||
            (!overlaps && (seat->prefetching.ticket != 0 || has_run_without_inputs(plan->seats))))
            return;
        if (seat->prefetch != 0)
            continue;
        held_seat_prefetch(seat, capacity_total(plan->settings).storage_bytes -
                                     held_seats_capacity_left(plan->seats).storage_bytes);
        if (!overlaps)
            return;
    }
}

/* Those that should end soon, or a single one while an array's run time is unknown. */
static uint32_t count_ending_runs(const struct slot_plan *plan) {
    int64_t lead_us = PREFETCH_LEAD_US + 2 * plan->offers->connections->longest_fetch_us;
    uint32_t ending = 0, unknown = 0;
    if (plan->settings->brokers || has_run_without_inputs(plan->seats))
        return 0;
    EACH_MEMBER (const struct held_seat, seat, &plan->seats->running) {
        if (seat->expected_run_us == 0)
            unknown |= terms_tasks_max(&seat->call->terms) > 1;
        else if (!context_wait_until(plan->context,
                                     seat->since_us + seat->expected_run_us - lead_us))
            ending++;
    }
    return MAX(ending, unknown);
}

static uint32_t seats_to_prefetch(const struct slot_plan *plan, const struct known_offer *offer) {
    if (!offer->advert.own_inputs || offer->advert.fewest_runners > 0)
        return 0;
    struct free_capacity machine = capacity_total(plan->settings);
    uint32_t target = MIN(count_ending_runs(plan), capacity_fits(&machine, &offer->needs));
    return target - MIN(plan->seats->queued.length, target);
}

static bool has_short_runs(const struct keeper_connection *connection) {
    return connection->mean_run_us > 0 &&
           connection->mean_run_us <=
               MAX(AHEAD_WORK_US, run_worth_queueing_us(connection->round_trip_us));
}

/* How many such runs should fit soon: all but beside those that have outlasted a queued seat. */
static uint32_t count_fitting_soon(const struct slot_plan *plan, const struct resources *needs) {
    struct free_capacity machine = capacity_total(plan->settings);
    EACH_MEMBER (const struct held_seat, seat, &plan->seats->running)
        if (env_now(plan->context->env) >= seat->since_us + QUEUED_MAX_US)
            capacity_take(&machine, &seat->call->terms.resources, 1);
    return capacity_fits(&machine, needs);
}

/* Seats that are queued, or asked for to be. */
static uint32_t count_coming(const struct slot_plan *plan) {
    uint32_t count = plan->seats->queued.length;
    EACH_MEMBER (const struct known_offer, offer, &plan->offers->all)
        if (known_offer_is_requested(offer) && offer->request.granted == 0)
            count += offer->request.want.ahead;
    return count;
}

uint32_t ahead_count(const struct slot_plan *plan, const struct known_offer *offer) {
    const struct keeper_connection *connection =
        connection_find(plan->offers->connections, &offer->keeper);
    if (!plan->settings->next_seat || connection == NULL || connection->mean_run_us == 0 ||
        offer->advert.fewest_runners > 0 || plan->settings->brokers ||
        held_seats_reserved(plan->seats) != NULL)
        return 0;
    int64_t work_us = CLAMP(4 * connection->round_trip_us, AHEAD_WORK_US, QUEUED_MAX_US / 2);
    int64_t per_slot =
        CLAMP(work_us / connection->mean_run_us, has_short_runs(connection), AHEAD_PER_SLOT_MAX);
    uint32_t target = (uint32_t)MIN(per_slot * count_fitting_soon(plan, &offer->needs), AHEAD_MAX);
    uint32_t queued = count_coming(plan);
    return queued <= target / 2 ? target - queued : 0;
}

static bool gains_from_seats_ahead(const struct keeper_connections *connections) {
    EACH_MEMBER (const struct keeper_connection, connection, &connections->all)
        if (connection->own_inputs || has_short_runs(connection))
            return true;
    return false;
}

/* Several keepers may be asked at once, since each may have only a task or two. It stops at an
 * offer that cannot be queued, so that a slot comes free for that one. */
void ahead_ask(struct slot_plan *plan, bool asking) {
    if (!gains_from_seats_ahead(plan->offers->connections) ||
        held_seats_reserved(plan->seats) != NULL)
        return;
    for (;; asking = true) {
        struct offer_choice choice = ranking_choose(plan, NULL);
        struct known_offer *offer = choice.offer;
        if (offer == NULL || offer->none_ahead || offer->advert.only_queued ||
            capacity_fits(&plan->left, &offer->needs) > 0)
            return;
        uint32_t count = ahead_count(plan, offer);
        if (choice.rival_runners == 0)
            count = MIN((count + 1) / 2, offer->advert.free_seats);
        if (count == 0 && !asking)
            count = seats_to_prefetch(plan, offer);
        if (count == 0)
            return;
        ranking_ask(plan, offer, (struct want){.ahead = count, .runners_below = 1}, false);
    }
}

bool ahead_lacks_inputs(const struct slot_plan *plan) {
    const struct keeper_connection *granter = plan->offers->connections->last_granter;
    return granter != NULL && granter->own_inputs && !has_short_runs(granter) &&
           count_coming(plan) < count_ending_runs(plan);
}

bool ahead_lacks_seats(const struct slot_plan *plan) {
    const struct keeper_connections *connections = plan->offers->connections;
    return plan->settings->next_seat && !plan->settings->brokers && connections->all.length > 1 &&
           connections->last_granter != NULL && has_short_runs(connections->last_granter) &&
           count_fitting_soon(plan, &(struct resources){0}) > 0 && count_coming(plan) == 0;
}
