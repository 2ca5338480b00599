#include "keeper/uplink.h"

#include "market/blob.h"

/* A fetch that takes no longer than this and twice its round trips has not filled the link. */
#define BRIEF_US (100 * MILLISECOND_US)
#define LEAD_MIN_US (10 * MILLISECOND_US)
/* Seats are granted this much faster than the link is known to be: while fetches are brief, and
 * else while they do not overlap. Long fetches that overlap keep each other's slots idle. */
#define BRIEF_GAIN 1.5
#define IDLE_GAIN 1.15
#define PROBE_GAIN 1.1 /* A probe that raises the rate by less has failed. */

enum {
    FETCH_ROUND_TRIPS = 2, /* From a grant to its STARTED, besides the sending itself. */
    TRIAL_FETCHES = 8,     /* A trial lasts about so many times its longest fetch. */
    TRUSTED_TRIALS = 32,   /* What it proves counts for so many times its length, or an hour. */
};

static struct env *env_of(const struct uplink *uplink) {
    return uplink->sessions->context->env;
}

static int64_t now_of(const struct uplink *uplink) {
    return env_now(env_of(uplink));
}

static int64_t round_trip_us(const struct uplink *uplink) {
    return dht_round_trip_us(uplink->sessions->context->outbox->dht);
}

static int64_t brief_us(const struct uplink *uplink) {
    return BRIEF_US + round_trip_us(uplink) * 2 * FETCH_ROUND_TRIPS;
}

/* The plan. */

static unsigned band_of(uint64_t bytes) {
    return MIN((g_bit_storage(bytes / CHUNK_BYTES_MIN) - 1) / 2, UPLINK_BANDS - 1);
}

/* How long the link needs for so many bytes; 0 until fetches have been slow. */
static double sending_us(const struct uplink *uplink, uint64_t bytes) {
    return uplink->peak.seats > 0 ? (double)bytes / uplink->bytes_per_us : 0;
}

/* A seat is offered this long before its turn, since a seller has to ask for it. */
static int64_t lead_us(const struct uplink *uplink) {
    return MAX(round_trip_us(uplink), LEAD_MIN_US);
}

/* What has arrived is off the link, whatever the plan says. So a link that has become faster is
 * kept busy, and proves its new rate. What has not arrived in time does not hold up the rest. */
static int64_t backlog_us(const struct uplink *uplink, unsigned band) {
    int64_t planned_us = uplink->free_us[band] - now_of(uplink);
    int64_t unsent_us =
        (int64_t)sending_us(uplink, uplink->bytes) - FETCH_ROUND_TRIPS * round_trip_us(uplink);
    return MAX(MIN(planned_us, unsent_us), 0);
}

static void extend_plan(struct uplink *uplink, unsigned first_band, int64_t us) {
    for (unsigned band = first_band; band < UPLINK_BANDS; band++)
        uplink->free_us[band] = now_of(uplink) + backlog_us(uplink, band) + us;
}

uint32_t uplink_allows(const struct uplink *uplink, uint64_t bytes) {
    double each_us = sending_us(uplink, bytes);
    if (each_us < 1)
        return UINT32_MAX;
    int64_t room_us = lead_us(uplink) - backlog_us(uplink, band_of(bytes));
    return MAX(room_us < 0 ? 0 : 1 + (uint32_t)((double)room_us / each_us), uplink->probes);
}

/* Waiting for a turn. */

static void await_turn(struct uplink *uplink, unsigned band, int64_t least_us) {
    int64_t wait_us = backlog_us(uplink, band) - lead_us(uplink);
    timer_start_within(env_of(uplink), &uplink->turn, MAX(wait_us, least_us));
}

static void review_turns(struct uplink *uplink) {
    if (timer_running(&uplink->turn))
        timer_start(env_of(uplink), &uplink->turn, 0);
}

void uplink_stop_waiting(struct uplink_waiter *waiter) {
    if (waiter->band != NULL)
        ranked_queue_leave(g_steal_pointer(&waiter->band), &waiter->in_band);
}

void uplink_wait(struct uplink *uplink, struct uplink_waiter *waiter, void *owner, uint64_t bytes,
                 int32_t priority) {
    uplink_stop_waiting(waiter);
    *waiter =
        (struct uplink_waiter){ranked_member_of(owner), &uplink->waiting[band_of(bytes)], bytes};
    ranked_queue_join(waiter->band, &waiter->in_band, -(int64_t)priority);
    await_turn(uplink, band_of(bytes), 0);
}

const GQueue *uplink_waiters(const struct uplink *uplink, uint64_t bytes) {
    return &uplink->waiting[band_of(bytes)].members;
}

/* Only as many ask again as could have a seat, so a backlog of jobs costs little. The next follow a
 * turn later, in case no seller takes these. */
static void give_turns(void *owner) {
    struct uplink *uplink = owner;
    extend_plan(uplink, 0, 0);
    for (unsigned band = 0; band < UPLINK_BANDS; band++) {
        const GQueue *waiting = &uplink->waiting[band].members;
        if (waiting->length == 0)
            continue;
        uint64_t bytes = ((const struct uplink_waiter *)waiting->head)->bytes;
        uint32_t allowed = uplink_allows(uplink, bytes);
        for (uint32_t left = MIN(allowed, waiting->length); left > 0; left--) {
            struct uplink_waiter *first = (struct uplink_waiter *)waiting->head;
            uplink_stop_waiting(first);
            uplink->on_turn(first->in_band.member.node.data);
        }
        int64_t turn_us = MAX((int64_t)sending_us(uplink, bytes), lead_us(uplink));
        if (waiting->length > 0)
            await_turn(uplink, band, allowed > 0 ? turn_us : 0);
    }
}

/* Measuring. */

static void raise_peak(struct uplink_load *peak, struct uplink_load load) {
    *peak = (struct uplink_load){MAX(peak->seats, load.seats), MAX(peak->sellers, load.sellers)};
}

/* A long trial would average a burst away, but one burst is not split between two. */
static uint64_t join_trial(struct uplink *uplink) {
    struct uplink_trial *trial = &uplink->trial;
    int64_t age_us = now_of(uplink) - trial->began_us;
    if (trial->fetching == 0 || (age_us > TRIAL_FETCHES * MAX(trial->longest_us, BRIEF_US) &&
                                 trial->arrived + 1 >= uplink->load.seats))
        *trial = (struct uplink_trial){.number = trial->number + 1, .began_us = now_of(uplink)};
    trial->fetching++;
    raise_peak(&trial->peak, uplink->load);
    return trial->number;
}

/* The first rate finds no plan, so all that has not arrived is planned for. */
static void raise_rate(struct uplink *uplink, double bytes_per_us) {
    if (bytes_per_us <= uplink->bytes_per_us)
        return;
    for (unsigned band = 0; band < UPLINK_BANDS; band++) {
        double bytes = uplink->peak.seats > 0
                           ? (double)backlog_us(uplink, band) * uplink->bytes_per_us
                           : (double)uplink->bytes;
        uplink->free_us[band] = now_of(uplink) + (int64_t)(bytes / bytes_per_us);
    }
    uplink->bytes_per_us = bytes_per_us;
}

static void note_arrival(struct uplink *uplink, const struct uplink_fetch *fetch) {
    struct uplink_trial *trial = &uplink->trial;
    int64_t now_us = now_of(uplink), age_us = MAX(now_us - trial->began_us, 1);
    trial->arrived++;
    trial->arrived_bytes += fetch->bytes;
    if (fetch->of_seller != NULL) {
        trial->longest_us = MAX(trial->longest_us, now_us - fetch->began_us);
        uplink->is_brief = now_us - fetch->began_us <= brief_us(uplink);
    }
    bool is_slow = trial->longest_us > brief_us(uplink);
    if (is_slow && now_us >= uplink->forget_us) {
        uplink->bytes_per_us = uplink->probed_bytes_per_us = 0;
        uplink->slow_fetch_us = 0;
        uplink->peak = (struct uplink_load){0};
        uplink->forget_us = now_us + MAX(TRUSTED_TRIALS * trial->longest_us, HOUR_US);
    }
    raise_rate(uplink, (double)trial->arrived_bytes / (double)age_us);
    if (is_slow) {
        raise_peak(&uplink->peak, trial->peak);
        uplink->slow_fetch_us = MAX(uplink->slow_fetch_us, trial->longest_us);
    }
}

static bool is_well_below(uint32_t count, uint32_t peak) {
    return 3 * (uint64_t)count <= 2 * (uint64_t)peak;
}

/* Whether more seats at once, and more sellers unless few are left, have been tried in vain. If
 * not, the sellers' own links or disks may be what is slow. */
static bool is_bottleneck(const struct uplink *uplink) {
    return is_well_below(uplink->load.seats, uplink->peak.seats) &&
           (is_well_below(uplink->load.sellers, uplink->peak.sellers) ||
            !is_well_below(uplink->peak.sellers, uplink->sessions->open.length));
}

/* Each probe keeps slots idle, so one that has not raised the rate is not repeated soon. */
static bool is_worth_probing(const struct uplink *uplink) {
    return uplink->peak.seats > 0 &&
           (uplink->bytes_per_us > PROBE_GAIN * uplink->probed_bytes_per_us ||
            now_of(uplink) - uplink->probed_us > TRUSTED_TRIALS * uplink->slow_fetch_us);
}

static double gain_for(const struct uplink *uplink, uint64_t bytes) {
    if (uplink->is_brief && sending_us(uplink, bytes) <= (double)round_trip_us(uplink) + BRIEF_US)
        return BRIEF_GAIN;
    return uplink->bytes == 0 ? IDLE_GAIN : 1;
}

void uplink_begin(struct uplink *uplink, struct uplink_fetch *fetch, uint64_t bytes,
                  uint32_t *of_seller) {
    bool is_in_turn = backlog_us(uplink, band_of(bytes)) <= lead_us(uplink);
    double gain = gain_for(uplink, bytes);
    extend_plan(uplink, band_of(bytes), (int64_t)(sending_us(uplink, bytes) / gain));
    uplink->bytes += bytes;
    uplink->probes -= uplink->probes > 0;
    if (of_seller != NULL) {
        uplink->load.seats++;
        uplink->load.sellers += (*of_seller)++ == 0;
    }
    if (of_seller != NULL && is_in_turn && uplink->probes == 0 && !is_bottleneck(uplink) &&
        is_worth_probing(uplink)) {
        uplink->probed_us = now_of(uplink);
        uplink->probed_bytes_per_us = uplink->bytes_per_us;
        uplink->probes = uplink->peak.seats;
        review_turns(uplink);
    }
    *fetch = (struct uplink_fetch){bytes, join_trial(uplink), now_of(uplink), of_seller};
}

void uplink_end(struct uplink *uplink, struct uplink_fetch *fetch, bool has_arrived) {
    if (fetch->bytes == 0)
        return;
    uplink->bytes -= fetch->bytes;
    if (fetch->of_seller != NULL) {
        uplink->load.seats--;
        uplink->load.sellers -= --*fetch->of_seller == 0;
    }
    if (fetch->trial == uplink->trial.number) {
        uplink->trial.fetching--;
        if (has_arrived)
            note_arrival(uplink, fetch);
    }
    *fetch = (struct uplink_fetch){0};
    review_turns(uplink);
}

void uplink_init(struct uplink *uplink, const struct sessions *sessions,
                 void (*on_turn)(void *owner)) {
    *uplink = (struct uplink){
        .sessions = sessions, .on_turn = on_turn, .turn = timer_of(give_turns, uplink)};
}

void uplink_clear(struct uplink *uplink) {
    timer_stop(env_of(uplink), &uplink->turn);
}
