#include "keeper/publisher.h"

#include "base/rate_limit.h"
#include "dht/publication.h"
#include "market/label.h"

#include <glib.h>

#define REFRESH_US MINUTE_US
#define REFRESH_MAX_US (30 * MINUTE_US)
#define HEDGE_REFRESH_US (9 * MINUTE_US)
#define BY_ID_AFTER_MIN_US SECOND_US
#define REVIEW_GAP_US (50 * MILLISECOND_US)
#define DIAL_US (30 * MILLISECOND_US)
#define SEARCH_ROUND_MAX_US (4 * SECOND_US)
#define WIDEN_INTERVAL_US (30 * MILLISECOND_US)

enum {
    ROUND_TRIPS_TO_SEAT = 12, /* A lookup, a store, a wake, a handshake and a request. */
    PLACEMENTS_MAX = 64,
    CONFINED_PLACEMENTS_MAX = 4,
    EXTRA_SEAT_ROUND_MAX = 2,
    WILLING_ENOUGH = 4,
    WIDEN_BURST = 64,
    FULL_PASSES_MAX = 3, /* A wake can be lost, so each watcher is woken this many times. */
    ROUND_MAX = 12,
};

struct publisher {
    struct env *env;
    struct dht *dht;
    const struct discovery_settings *settings;
    GQueue listings;
    struct rate_limit widening;
};

/* An offer under one shard's label. */
struct placement {
    struct listing *listing;
    struct publication *publication;
    uint32_t wakes_asked; /* In the last store. */
    uint32_t woken;       /* In the present pass over the watchers. */
    uint32_t full_passes; /* How many times every watcher has been woken. */
    bool woke_all;        /* The last store woke as many as it asked for. */
    bool at_all_holders;  /* Some store has gone to all of them. */
};

struct listing {
    struct publisher *publisher;
    GList link;
    struct id job;
    uint64_t name;
    void (*describe)(void *owner, struct offer *offer);
    void *owner;
    struct advert reviewed; /* At the last review. */
    uint32_t rank_stored;
    bool confined, prefers_fastest, refreshed;
    struct demands demands;

    struct public_key willing[WILLING_ENOUGH]; /* Sellers that only lack room for it. */
    uint32_t willing_count;

    struct publication *by_id;
    GQueue placements; /* The oldest first. */
    uint32_t level, first_shard, shards_visited;
    uint32_t round; /* Of waking, since the offer last improved. */
    int64_t reviewed_us;
    struct timer review_timer, round_timer, refresh_timer;
    struct timer willing_timer; /* Runs while a check that some are still willing has no answer. */
};

/* The offer as it is now, ready to store. */
struct offer_snapshot {
    struct record record;
    struct advert advert;
    uint8_t value[RECORD_VALUE_BYTES_MAX];
};

static uint32_t rank_of(const struct listing *listing, const struct advert *advert) {
    bool ranked = listing->publisher->settings->watch; /* Classic mode orders by age alone. */
    return ranked ? offer_rank(advert) : 0;
}

/* An offer that has stayed the same for long is stored less often, and so is a hedge. */
static int64_t refresh_us(const struct listing *listing) {
    if (listing->reviewed.least_grade > 0)
        return HEDGE_REFRESH_US;
    int64_t unchanged_us = env_now(listing->publisher->env) - listing->reviewed_us;
    return CLAMP(unchanged_us, REFRESH_US, REFRESH_MAX_US);
}

/* While no seller is known to want an offer, those that it does not fit get it too, and say so. */
static void take_snapshot(const struct listing *listing, struct offer_snapshot *snapshot) {
    struct offer offer = {0};
    listing->describe(listing->owner, &offer);
    struct wire wire = wire_writer(snapshot->value, sizeof snapshot->value);
    offer_wire(&wire, &offer);
    snapshot->advert = offer.advert;
    bool for_all = offer.advert.unanswered && listing->willing_count == 0;
    snapshot->record =
        (struct record){.rank = rank_of(listing, &offer.advert),
                        .age_us = offer.advert.age_us,
                        .demands = for_all ? (struct demands){{0}} : listing->demands,
                        .life_us = refresh_us(listing) + 2 * REFRESH_US,
                        .value = wire_so_far(&wire)};
}

/* Sellers seldom read any but the watched holders. So those are enough for a hedge, which no task
 * depends on, and for a store that only `wakes_more` of their watchers. */
static void store(struct placement *placement, const struct offer_snapshot *snapshot, uint32_t wake,
                  bool wakes_more) {
    struct listing *listing = placement->listing;
    bool is_hedge = snapshot->advert.least_grade > 0;
    bool only_watched = placement->at_all_holders ? wakes_more && placement->woke_all : is_hedge;
    publication_set_only_watched(placement->publication, only_watched);
    placement->at_all_holders |= !only_watched;
    placement->woke_all = false;
    placement->wakes_asked = listing->publisher->settings->watch ? wake : 0;
    publication_store(placement->publication, &snapshot->record, placement->wakes_asked,
                      listing->round);
}

/* Shards. */

/* It errs high, at 1.5 times the estimate. A shard that no seller uses costs one round trip,
 * whereas sellers in a shard that no keeper starts from would get less work. */
static uint64_t market_size(const struct publisher *publisher) {
    return dht_size_estimate(publisher->dht) * 3 / 2;
}

static uint32_t shard_count(const struct publisher *publisher) {
    return 1U << shard_level_widest(publisher->settings, market_size(publisher));
}

/* The first shard's siblings come first, since one of them is the label of sellers at a lower
 * level. Then come the rest of this level, and the shards that only higher levels have. */
static uint32_t shard_at(const struct listing *listing, uint32_t visit) {
    uint32_t shard = listing->first_shard | visit >> listing->level << listing->level;
    for (uint32_t bit = 0; bit < listing->level; bit++)
        shard ^= (visit >> bit & 1U) << (listing->level - 1 - bit);
    return shard;
}

/* False once several sellers are known that could run the task, and are only busy. */
static bool seeks_first_runner(const struct listing *listing) {
    return listing->reviewed.fewest_runners == 0 && listing->willing_count < WILLING_ENOUGH;
}

/* The whole market is searched only for a rare seller, or for as many as there are seats. One more
 * shard than seats allows for a shard that no seller uses. */
static bool wants_more_shards(const struct listing *listing) {
    uint64_t count = shard_count(listing->publisher);
    if (listing->reviewed.fewest_runners > 0 || listing->confined)
        count = MIN(count, CONFINED_PLACEMENTS_MAX);
    if (!seeks_first_runner(listing))
        count = MIN(count, (uint64_t)listing->reviewed.free_seats + 1);
    return listing->placements.length < count;
}

static void placement_free(void *pointer) {
    struct placement *placement = pointer;
    publication_free(placement->publication);
    g_free(placement);
}

static void on_stored(void *owner, const struct publication_outcome *outcome);
static void on_moved(void *owner);

/* Past PLACEMENTS_MAX, each new placement replaces the oldest, whose record is left to expire. */
static struct placement *add_placement(struct listing *listing) {
    static const struct publication_listener listener = {on_stored, on_moved};
    struct publisher *publisher = listing->publisher;
    if (listing->placements.length == PLACEMENTS_MAX)
        placement_free(g_queue_pop_head(&listing->placements));
    uint32_t visit = listing->shards_visited++ % shard_count(publisher);
    struct id label = shard_label(shard_at(listing, visit));
    struct placement *placement = g_new(struct placement, 1);
    *placement =
        (struct placement){.listing = listing,
                           .publication = publication_new(publisher->dht, &label, listing->name,
                                                          &listener, placement)};
    if (listing->prefers_fastest)
        publication_prefer_keenest(placement->publication);
    g_queue_push_tail(&listing->placements, placement);
    return placement;
}

static bool can_add_placement(const struct listing *listing) {
    if (listing->placements.length < PLACEMENTS_MAX)
        return true;
    const struct placement *oldest = listing->placements.head->data;
    return oldest->full_passes > 0 || listing->round == ROUND_MAX;
}

/* NULL if there is no need, or if the rate limit that all listings share is reached. */
static struct placement *add_placement_if_needed(struct listing *listing) {
    struct publisher *publisher = listing->publisher;
    int64_t now_us = env_now(publisher->env);
    if (!wants_more_shards(listing) || !can_add_placement(listing) ||
        rate_limit_wait_us(&publisher->widening, now_us, WIDEN_INTERVAL_US, WIDEN_BURST) > 0)
        return NULL;
    rate_limit_spend(&publisher->widening, now_us, WIDEN_INTERVAL_US);
    return add_placement(listing);
}

/* Rounds of waking. */

static int64_t round_wait_us(const struct listing *listing) {
    const struct publisher *publisher = listing->publisher;
    int64_t first_us = DIAL_US + ROUND_TRIPS_TO_SEAT * dht_round_trip_us(publisher->dht);
    bool searching =
        seeks_first_runner(listing) && listing->shards_visited < shard_count(publisher);
    return MIN(first_us << listing->round, searching ? SEARCH_ROUND_MAX_US : refresh_us(listing));
}

static bool needs_waking(const struct placement *placement) {
    return placement->full_passes < FULL_PASSES_MAX;
}

static uint32_t count_needing_wakes(const struct listing *listing) {
    uint32_t count = 0;
    for (GList *link = listing->placements.head; link; link = link->next)
        count += needs_waking(link->data);
    return count;
}

/* The first round wakes a seller for each free seat, and each later one four times as many. */
static void wake_round(struct listing *listing) {
    struct offer_snapshot snapshot;
    take_snapshot(listing, &snapshot);
    uint32_t waking = count_needing_wakes(listing);
    uint64_t wanted = (uint64_t)snapshot.advert.free_seats << (2 * listing->round);
    uint32_t share = waking > 0 ? MIN((wanted + waking - 1) / waking, UINT32_MAX) : 0;
    bool same_rank = snapshot.record.rank == listing->rank_stored;
    for (GList *link = listing->placements.head; link; link = link->next)
        if (needs_waking(link->data) || !same_rank)
            store(link->data, &snapshot, needs_waking(link->data) ? share : 0,
                  same_rank && listing->round > 0);
    listing->rank_stored = snapshot.record.rank;
    if (waking > 0 || wants_more_shards(listing))
        timer_start(listing->publisher->env, &listing->round_timer, round_wait_us(listing));
}

static void next_round(void *owner) {
    struct listing *listing = owner;
    listing->round = MIN(listing->round + 1, ROUND_MAX);
    uint32_t more = MIN(listing->placements.length, PLACEMENTS_MAX / 2);
    while (more > 0 && add_placement_if_needed(listing))
        more--;
    wake_round(listing);
}

/* When a shard has too few watchers, the other wakes go to new shards at once. */
static void wake_in_more_shards(struct listing *listing, uint32_t unwoken) {
    struct offer_snapshot snapshot;
    take_snapshot(listing, &snapshot);
    unwoken = MIN(unwoken, snapshot.advert.free_seats);
    for (uint32_t parts = unwoken > SHARD_PEERS_MAX / 2 ? 2 : 1; parts > 0 && unwoken > 0;
         parts--) {
        struct placement *placement = add_placement_if_needed(listing);
        if (!placement)
            return;
        store(placement, &snapshot, unwoken / parts, false);
        unwoken -= unwoken / parts;
    }
}

static void on_stored(void *owner, const struct publication_outcome *outcome) {
    struct placement *placement = owner;
    struct listing *listing = placement->listing;
    if (!listing->publisher->settings->watch)
        placement->full_passes = FULL_PASSES_MAX;
    if (placement->wakes_asked == 0)
        return;
    placement->woken += outcome->woken;
    placement->woke_all = outcome->woken == placement->wakes_asked;
    /* If one store cannot wake every watcher, a pass counts as full after three times as many wakes
     * as there are watchers: two holders take turns, and each has a queue of its own. */
    if (outcome->waiting == 0 || placement->woken / 3 >= outcome->woken + outcome->waiting) {
        /* One pass is enough unless one seller matters: any other finds the offer by crawling. */
        bool enough = outcome->woken == 0 || !seeks_first_runner(listing);
        placement->full_passes += enough && listing->round > 0 ? FULL_PASSES_MAX : 1;
        placement->woken = 0;
    }
    bool hedge_is_unwatched = listing->reviewed.least_grade > 0 && outcome->woken == 0;
    if (hedge_is_unwatched ||
        (listing->reviewed.fewest_runners > 0 && listing->round >= EXTRA_SEAT_ROUND_MAX))
        placement->full_passes = FULL_PASSES_MAX;
    if (listing->round == 0 && outcome->woken < placement->wakes_asked)
        wake_in_more_shards(listing, placement->wakes_asked - outcome->woken);
}

static void on_moved(void *owner) {
    struct placement *placement = owner;
    struct listing *listing = placement->listing;
    struct offer_snapshot snapshot;
    take_snapshot(listing, &snapshot);
    placement->full_passes = 0;
    store(placement, &snapshot, snapshot.advert.free_seats, false);
    timer_start_within(listing->publisher->env, &listing->round_timer, round_wait_us(listing));
}

/* Keeping the DHT up to date. */

/* Sellers are woken again to say why they decline, unless some are willing. */
static bool has_improved(const struct listing *listing, const struct advert *now) {
    const struct advert *before = &listing->reviewed;
    return offer_rank(now) < offer_rank(before) || now->free_seats > before->free_seats ||
           (now->unanswered > before->unanswered && listing->willing_count == 0) ||
           !address_equal(&now->address, &before->address);
}

static void restart_rounds(struct listing *listing) {
    for (GList *link = listing->placements.head; link; link = link->next)
        ((struct placement *)link->data)->full_passes = 0;
    listing->round = 0;
    wake_round(listing);
}

/* A hedge needs ever faster sellers as its run goes on. That can wait for the next refresh. */
static void review(void *owner) {
    struct listing *listing = owner;
    struct env *env = listing->publisher->env;
    struct offer offer = {0};
    listing->describe(listing->owner, &offer);
    bool improved = has_improved(listing, &offer.advert) || listing->shards_visited == 0;
    listing->reviewed = offer.advert;
    listing->reviewed_us = env_now(env);
    timer_start_within(env, &listing->refresh_timer, refresh_us(listing));
    if (improved) {
        if (listing->shards_visited == 0)
            add_placement(listing);
        restart_rounds(listing);
    } else if (rank_of(listing, &offer.advert) != listing->rank_stored &&
               listing->rank_stored < RANK_ORDINARY) {
        timer_start_within(env, &listing->round_timer, SECOND_US);
    }
}

static void ignore_outcome(void *owner, const struct publication_outcome *outcome) {
    (void)owner;
    (void)outcome;
}

static void store_by_id(struct listing *listing, const struct offer_snapshot *snapshot) {
    static const struct publication_listener listener = {.on_stored = ignore_outcome};
    if (!listing->by_id)
        listing->by_id =
            publication_new(listing->publisher->dht, &listing->job, listing->name, &listener, NULL);
    publication_store(listing->by_id, &snapshot->record, 0, 0);
}

static void search_again(void *owner) {
    struct listing *listing = owner;
    listing->willing_count = 0;
    restart_rounds(listing);
}

/* It wakes a seller in each shard to check that some are still willing. */
static void store_again(struct listing *listing, const struct offer_snapshot *snapshot) {
    bool checks = listing->willing_count > 0 && snapshot->record.rank == 0;
    if (checks)
        timer_start_within(listing->publisher->env, &listing->willing_timer, REFRESH_US);
    listing->rank_stored = snapshot->record.rank;
    for (GList *link = listing->placements.head; link; link = link->next)
        store(link->data, snapshot, checks, false);
}

/* Most offers are taken by then, which saves the lookup of their job's id. */
static int64_t by_id_after_us(const struct publisher *publisher) {
    return MAX(BY_ID_AFTER_MIN_US, 2 * ROUND_TRIPS_TO_SEAT * dht_round_trip_us(publisher->dht));
}

/* The first comes early, and is only for the job's id. */
static void refresh(void *owner) {
    struct listing *listing = owner;
    struct publisher *publisher = listing->publisher;
    struct offer_snapshot snapshot;
    take_snapshot(listing, &snapshot);
    if (listing->refreshed)
        store_again(listing, &snapshot);
    if (listing->by_id || snapshot.advert.least_grade == 0)
        store_by_id(listing, &snapshot);
    listing->refreshed = true;
    timer_start(publisher->env, &listing->refresh_timer, refresh_us(listing));
    if (wants_more_shards(listing)) /* The market may have grown. */
        timer_start_within(publisher->env, &listing->round_timer, refresh_us(listing));
}

struct listing *publisher_list(struct publisher *publisher, const struct id *job,
                               void (*describe)(void *owner, struct offer *offer), void *owner) {
    struct env *env = publisher->env;
    struct listing *listing = g_new(struct listing, 1);
    *listing = (struct listing){.publisher = publisher,
                                .link.data = listing,
                                .job = *job,
                                .name = env->crypto->random(env->context),
                                .describe = describe,
                                .owner = owner,
                                .level = shard_level(publisher->settings, market_size(publisher)),
                                .review_timer = timer_of(review, listing),
                                .round_timer = timer_of(next_round, listing),
                                .refresh_timer = timer_of(refresh, listing),
                                .willing_timer = timer_of(search_again, listing)};
    listing->first_shard = env_random_below(env, 1U << listing->level);
    g_queue_push_tail_link(&publisher->listings, &listing->link);
    timer_start(env, &listing->review_timer, 0);
    timer_start(env, &listing->refresh_timer, by_id_after_us(publisher));
    return listing;
}

void publisher_update(struct publisher *publisher, struct listing *listing) {
    timer_start_within(publisher->env, &listing->review_timer,
                       listing->reviewed_us + REVIEW_GAP_US - env_now(publisher->env));
}

void publisher_prefer_fastest(struct listing *listing) {
    listing->prefers_fastest = true;
}

void publisher_set_needs(struct listing *listing, const struct resources *needs) {
    listing->demands = demands_of(needs);
}

void publisher_note_willing(struct listing *listing, const struct public_key *seller) {
    timer_stop(listing->publisher->env, &listing->willing_timer);
    for (uint32_t i = 0; i < listing->willing_count; i++)
        if (public_key_equal(&listing->willing[i], seller))
            return;
    if (listing->willing_count < WILLING_ENOUGH)
        listing->willing[listing->willing_count++] = *seller;
}

void publisher_confine(struct listing *listing, bool confined) {
    listing->confined = confined;
    if (listing->shards_visited > 0 && wants_more_shards(listing))
        timer_start_within(listing->publisher->env, &listing->round_timer, round_wait_us(listing));
}

static void listing_free(struct listing *listing) {
    struct publisher *publisher = listing->publisher;
    timer_stop(publisher->env, &listing->review_timer);
    timer_stop(publisher->env, &listing->round_timer);
    timer_stop(publisher->env, &listing->refresh_timer);
    timer_stop(publisher->env, &listing->willing_timer);
    g_queue_clear_full(&listing->placements, placement_free);
    publication_free(listing->by_id);
    g_queue_unlink(&publisher->listings, &listing->link);
    g_free(listing);
}

void publisher_withdraw(struct publisher *publisher, struct listing *listing) {
    (void)publisher;
    for (GList *link = listing->placements.head; link; link = link->next) {
        struct placement *placement = link->data;
        publication_set_only_watched(placement->publication, !placement->at_all_holders);
        g_clear_pointer(&placement->publication, publication_withdraw);
    }
    g_clear_pointer(&listing->by_id, publication_withdraw);
    listing_free(listing);
}

struct publisher *publisher_new(struct env *env, struct dht *dht,
                                const struct discovery_settings *settings) {
    struct publisher *publisher = g_new(struct publisher, 1);
    *publisher = (struct publisher){.env = env, .dht = dht, .settings = settings};
    return publisher;
}

void publisher_free(struct publisher *publisher) {
    if (!publisher)
        return;
    while (publisher->listings.head)
        listing_free(g_queue_peek_head(&publisher->listings));
    g_free(publisher);
}
