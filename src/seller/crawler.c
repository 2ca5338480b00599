#include "seller/crawler.h"

#include "base/rate_limit.h"
#include "dht/key_reader.h"
#include "market/label.h"

#include <glib.h>

#define CRAWL_GAP_US (50 * MILLISECOND_US)
/* A shorter loss of interest is not worth telling the DHT about. */
#define DEBOUNCE_US (100 * MILLISECOND_US)
#define KEEP_ALIVE_US (25 * SECOND_US) /* NAT mappings can lapse after 30 s. */
#define RENEWAL_MAX_US (15 * MINUTE_US)
#define WATCH_GRACE_US (15 * SECOND_US)

enum { USEFUL_OFFERS = 3, FURTHER_PAGES_MAX = 20, CRAWL_BURST = 4, MOVE_BURST = 32 };

struct crawler {
    struct env *env;
    struct dht *dht;
    const struct discovery_settings *settings;
    const struct crawler_listener *listener;
    void *owner;
    struct key_reader *reader;
    uint32_t shard, grade;
    uint32_t limit, last_limit; /* On an offer's rank: the present one, and the last crawl's. */
    uint32_t enough;            /* Useful offers after which a crawl stops. */
    struct demands room_ever, room_now, room_asked;
    struct demands room_read; /* The last crawl has left out no offer that fits this. */
    bool has_crawled, has_news, holders_changed;
    struct rate_limit crawls, moves;
    struct timer timer;
};

static uint32_t rank_limit(const struct crawler *crawler, uint32_t interest) {
    return interest == INTEREST_ANY ? rank_limit_of_idle(crawler->grade) : interest - 1;
}

static int64_t crawl_gap_us(const struct crawler *crawler) {
    return MAX(CRAWL_GAP_US, 2 * dht_round_trip_us(crawler->dht));
}

static void crawl_within(struct crawler *crawler, int64_t delay_us) {
    int64_t wait_us = rate_limit_wait_us(&crawler->crawls, env_now(crawler->env),
                                         crawl_gap_us(crawler), CRAWL_BURST);
    timer_start_within(crawler->env, &crawler->timer, MAX(delay_us, wait_us));
}

static bool take_record(struct crawler *crawler, const struct record *record, bool woken) {
    const struct crawler_listener *listener = crawler->listener;
    struct offer offer;
    bool useful = record->rank < crawler->limit && offer_from_record(record, &offer) &&
                  (woken && listener->on_woken ? listener->on_woken : listener->on_offer)(
                      crawler->owner, &record->owner, &offer);
    crawler->has_news |= useful;
    return useful;
}

/* Offers that have to wait for room fill no slot, so they are no reason to stop reading. */
static bool on_record(void *owner, const struct record *record) {
    struct crawler *crawler = owner;
    return take_record(crawler, record, false) &&
           demands_within(&record->demands, &crawler->room_now);
}

static void tell_done(struct crawler *crawler) {
    crawler->has_news = false;
    crawler->listener->on_done(crawler->owner);
}

/* Offers from one holder are acted on without waiting for the others, which may be dead. */
static void on_progress(void *owner) {
    struct crawler *crawler = owner;
    if (crawler->has_news)
        tell_done(crawler);
}

/* A seller with many slots may need more than the first few offers, so an incomplete crawl is
 * followed by a longer one. */
static void on_done(void *owner, bool complete) {
    struct crawler *crawler = owner;
    if (key_reader_turned_page(crawler->reader))
        crawler->room_read = crawler->room_asked;
    bool read_on = !complete && crawler->settings->watch;
    crawler->enough = read_on ? MIN(4 * crawler->enough, UINT16_MAX) : USEFUL_OFFERS;
    if (read_on)
        crawl_within(crawler, DEBOUNCE_US + 8 * dht_round_trip_us(crawler->dht));
    if (crawler->last_limit > 0)
        tell_done(crawler);
}

static void on_wake(void *owner, const struct record *record) {
    take_record(owner, record, true);
    tell_done(owner);
}

/* Holders change many times while a node joins, so these crawls have their own rate limit. */
static void on_moved(void *owner) {
    struct crawler *crawler = owner;
    if (!crawler->settings->watch || crawler->limit == 0)
        return;
    int64_t now_us = env_now(crawler->env);
    crawler->holders_changed = true;
    timer_start_within(crawler->env, &crawler->timer,
                       rate_limit_wait_us(&crawler->moves, now_us, CRAWL_GAP_US, MOVE_BURST));
}

static int64_t period_us(const struct crawler *crawler) {
    int64_t cooldown_us = MAX(crawler->listener->cooldown_us(crawler->owner), CRAWL_GAP_US);
    if (!crawler->settings->watch)
        return cooldown_us;
    bool unreachable = dht_reach(crawler->dht) == DHT_UNREACHABLE;
    return MIN(cooldown_us, unreachable ? KEEP_ALIVE_US : RENEWAL_MAX_US);
}

/* The first page has enough offers to make room for, so the others bring only those that could
 * start now. Otherwise every seller would read the whole of a backlog that it has no room for. */
static void read_label(struct crawler *crawler, uint32_t limit, int64_t period_us) {
    bool watch = crawler->settings->watch;
    crawler->room_asked = crawler->room_now;
    crawler->room_read = crawler->room_ever;
    key_reader_start(crawler->reader, &(struct key_read_options){
                                          .breadth = watch ? READ_FEW : READ_ONE,
                                          .rank_limit = limit,
                                          .demands_max = crawler->room_ever,
                                          .later_demands_max = crawler->room_now,
                                          .enough = crawler->enough,
                                          .watch_us = watch ? period_us + WATCH_GRACE_US : 0});
}

static void follow_shard(struct crawler *crawler) {
    static const struct key_reader_listener listener = {on_record, on_done, on_progress, on_wake,
                                                        on_moved};
    uint32_t level = shard_level(crawler->settings, dht_size_estimate(crawler->dht));
    uint32_t shard = shard_of(&crawler->env->id, level);
    if (crawler->reader && shard == crawler->shard)
        return;
    if (crawler->reader && crawler->settings->watch)
        read_label(crawler, 0, 0); /* Removes the watch from the old label. */
    key_reader_free(crawler->reader);
    struct id label = shard_label(shard);
    crawler->reader = key_reader_new(crawler->dht, &label, &listener, crawler);
    crawler->shard = shard;
}

static void crawl(void *owner) {
    struct crawler *crawler = owner;
    bool must_unwatch = crawler->last_limit > 0 && crawler->settings->watch;
    crawler->last_limit = crawler->limit;
    if (crawler->limit == 0) {
        if (must_unwatch)
            read_label(crawler, 0, period_us(crawler));
        return;
    }
    int64_t wait_us = period_us(crawler);
    follow_shard(crawler);
    read_label(crawler, crawler->limit, wait_us);
    if (crawler->holders_changed)
        rate_limit_spend(&crawler->moves, env_now(crawler->env), CRAWL_GAP_US);
    else if (crawler->has_crawled)
        rate_limit_spend(&crawler->crawls, env_now(crawler->env), crawl_gap_us(crawler));
    crawler->holders_changed = false;
    if (!crawler->has_crawled) /* Sellers that start together must not poll together. */
        wait_us = 1 + (int64_t)env_random_below(crawler->env, (uint64_t)wait_us);
    crawler->has_crawled = true;
    timer_start(crawler->env, &crawler->timer, wait_us);
}

static bool prefetch_crawl(const void *owner, unsigned step) {
    const struct crawler *crawler = owner;
    return crawler->reader && key_reader_prefetch(crawler->reader, step);
}

void crawler_set_grade(struct crawler *crawler, uint32_t grade) {
    crawler->grade = grade;
}

void crawler_set_room(struct crawler *crawler, const struct resources *ever,
                      const struct resources *now) {
    crawler->room_ever = demands_of(ever);
    crawler->room_now = demands_of(now);
    if (crawler->limit > 0 && crawler->last_limit > 0 &&
        !demands_within(&crawler->room_now, &crawler->room_read)) {
        crawl_within(crawler, 0);
    }
}

void crawler_set_interest(struct crawler *crawler, uint32_t interest) {
    uint32_t before = crawler->limit;
    crawler->limit = rank_limit(crawler, interest);
    if (crawler->limit == before)
        return;
    crawler->enough = USEFUL_OFFERS;
    crawl_within(crawler, crawler->limit > before ? 0 : DEBOUNCE_US);
}

void crawler_read_further(struct crawler *crawler, uint64_t pages) {
    crawler->enough = MAX(crawler->enough, USEFUL_OFFERS * MIN(pages, FURTHER_PAGES_MAX));
}

struct crawler *crawler_new(struct env *env, struct dht *dht,
                            const struct discovery_settings *settings,
                            const struct crawler_listener *listener, void *owner) {
    struct crawler *crawler = g_new(struct crawler, 1);
    *crawler =
        (struct crawler){.env = env,
                         .dht = dht,
                         .settings = settings,
                         .listener = listener,
                         .room_ever = DEMANDS_ANY,
                         .room_now = DEMANDS_ANY,
                         .owner = owner,
                         .timer = {.fire = crawl, .prefetch = prefetch_crawl, .owner = crawler}};
    return crawler;
}

void crawler_free(struct crawler *crawler) {
    if (!crawler)
        return;
    timer_stop(crawler->env, &crawler->timer);
    key_reader_free(crawler->reader);
    g_free(crawler);
}
