#include "keeper/offering.h"

#include "keeper/declines.h"
#include "keeper/listing.h"

/* How long linked sellers have to take a seat before the DHT hears of it. */
#define LINKED_HEAD_START_US (50 * MILLISECOND_US)
#define UNANSWERED_AFTER_US (900 * MILLISECOND_US)
#define REMINDER_MAX_US MINUTE_US

enum {
    OFFERS_AT_ONCE_MAX = 32,
    KINDS_PER_TICK = 256,
    BUSY_SELLERS_SEEN_PER_TICK = 256,
    BUSY_SELLERS_TOLD_PER_TICK = 8,
};

struct advert kept_job_advert(const struct kept_job *job) {
    const struct keeper *keeper = job->keeper;
    const struct terms *terms = &job->call->terms;
    uint64_t fresh_seats = (uint64_t)(terms->task_count - job->cursor) * terms->mac;
    struct advert advert = {
        .address = dht_own_address(keeper->outbox->dht),
        .epoch = job->row.epoch,
        .free_seats = (uint32_t)(job->free_seats + fresh_seats),
        .age_us = env_now(keeper->env) - job->opened_us,
        .mean_run_us = job->successes > 0 ? job->mean_run_us : terms->estimate_us,
        .unanswered = declines_are_wanted(job->kind),
    };
    while (fresh_seats == 0 && advert.fewest_runners + 1 < terms->mac &&
           job->level_tasks[advert.fewest_runners] == 0)
        advert.fewest_runners++;
    if (terms->deadline_wall_us != 0)
        advert.time_left_us = MAX(terms->deadline_wall_us - env_wall(keeper->env), 1);
    return advert;
}

struct offer kept_job_offer(const struct kept_job *job) {
    return (struct offer){job->row.call, job->row.delegation, kept_job_advert(job)};
}

static bool has_first_seat(const struct kind *kind) {
    return kind->fresh.length > 0 || kind->levels[0].length > 0;
}

struct kept_job *kind_describe(const struct kind *kind, struct advert *advert) {
    struct kept_job *job = NULL;
    for (uint32_t level = 0; job == NULL && level < kind->mac; level++) {
        if (kind->levels[level].head != NULL)
            job = ((struct task *)kind->levels[level].head->data)->job;
        else if (level == 0 && kind->fresh.head != NULL)
            job = kind->fresh.head->data;
    }
    *advert = job != NULL ? kept_job_advert(job) : (struct advert){0};
    advert->free_seats = (uint32_t)MIN(kind->free_seats, UINT32_MAX);
    return job;
}

static void offer_kind(struct session *session, const struct kind *kind) {
    struct message message = {.type = MESSAGE_OFFER};
    const struct kept_job *job = kind_describe(kind, &message.offer.advert);
    message.offer.call = job->row.call;
    message.offer.delegation = job->row.delegation;
    keeper_reply(kind->keeper, session, &message);
    member_leave(&session->in_hungry);
}

/* A busy seller remembers only so many kinds, so of a longer line it gets one at a time: about as
 * fast as it uses them up. */
void offer_news(struct keeper *keeper, struct session *session, const struct kind *except) {
    bool has_room =
        session->in_hungry.queue != NULL || g_tree_nnodes(keeper->by_news) <= OFFERS_AT_ONCE_MAX;
    uint32_t left = has_room ? OFFERS_AT_ONCE_MAX : 1;
    GTreeNode *unseen = g_tree_upper_bound(keeper->by_news, GSIZE_TO_POINTER(session->news_seen));
    for (; unseen != NULL && left > 0; unseen = g_tree_node_next(unseen)) {
        const struct kind *kind = g_tree_node_value(unseen);
        session->news_seen = kind->news;
        if (kind != except && kind->free_seats > 0) {
            offer_kind(session, kind);
            left--;
        }
    }
}

/* Returns whether any was told. Some will turn out busy, so each round tells twice as many. */
static bool tell_idle_sellers(struct kind *kind) {
    uint64_t wanted = kind->free_seats << MIN(kind->rounds, 16), told = 0;
    EACH_MEMBER (struct session, session, &kind->keeper->hungry) {
        if (told == wanted)
            break;
        if (session->news_seen < kind->news) {
            offer_news(kind->keeper, session, NULL);
            told++;
        }
    }
    return told > 0;
}

/* They remember it for their next free slot, or yield an extra seat for it. */
static void tell_busy_sellers(struct keeper *keeper, uint64_t news) {
    uint32_t unseen = MIN(keeper->busy.length, BUSY_SELLERS_SEEN_PER_TICK);
    for (uint32_t told = 0; unseen > 0 && told < BUSY_SELLERS_TOLD_PER_TICK; unseen--) {
        const struct bidder *bidder = members_rotate(&keeper->busy);
        if (bidder->session != NULL && bidder->session->news_seen < news) {
            offer_news(keeper, bidder->session, NULL);
            told++;
        }
    }
}

static void follow_up(void *owner) {
    struct kind *kind = owner;
    kind->rounds++;
    if (tell_idle_sellers(kind))
        timer_start(kind->keeper->env, &kind->follow_up,
                    LINKED_HEAD_START_US << MIN(kind->rounds, 4));
    listings_fill(kind);
}

void kind_flush(struct kind *kind) {
    struct keeper *keeper = kind->keeper;
    member_leave(&kind->in_stirred);
    if (kind->jobs.length == 0) {
        kind_free(kind);
        return;
    }
    if (kind->free_seats == 0)
        g_tree_remove(keeper->by_news, GSIZE_TO_POINTER(kind->news));
    if (has_first_seat(kind) && kind->in_wanting.queue == NULL) {
        kind->answered_us = env_now(keeper->env);
        member_lead(&kind->in_wanting, &keeper->wanting);
        keeper_tick_within(keeper, TICK_US);
    }
    if (kind->announced != kind->news) {
        kind->announced = kind->news;
        kind->rounds = 0;
        if (tell_idle_sellers(kind))
            timer_start_within(keeper->env, &kind->follow_up, LINKED_HEAD_START_US);
    }
    if (!timer_running(&kind->follow_up))
        listings_fill(kind);
}

void kind_has_news(struct kind *kind) {
    struct keeper *keeper = kind->keeper;
    g_tree_remove(keeper->by_news, GSIZE_TO_POINTER(kind->news));
    kind->news = ++keeper->news;
    g_tree_insert(keeper->by_news, GSIZE_TO_POINTER(kind->news), kind);
    member_join(&kind->in_stirred, &keeper->stirred);
    keeper_flush_soon(keeper);
}

/* A backlog that sellers are working through is never shunned, however slowly it moves: each change
 * here has all its listings stored again, and every watcher woken. */
static void set_shunned(struct kind *kind, bool shunned) {
    if (kind->shunned == shunned)
        return;
    kind->shunned = shunned;
    if (!shunned)
        declines_forget(kind);
    EACH_MEMBER (struct kept_job, job, &kind->listed)
        kept_job_touch(job);
}

/* Returns whether a first seat has gone untaken for long. */
static bool kind_tick(struct kind *kind) {
    int64_t now_us = env_now(kind->keeper->env);
    if (!has_first_seat(kind))
        kind->answered_us = now_us;
    int64_t waited_us = now_us - kind->answered_us;
    bool unanswered = waited_us >= UNANSWERED_AFTER_US;
    set_shunned(kind, unanswered && kind->taken_seats == 0);
    declines_publish(kind);
    if (!has_first_seat(kind) && kind->explained.length == 0)
        member_leave(&kind->in_wanting);
    /* A seller that passed these seats over may have reason to take them now. */
    if (unanswered && now_us - kind->reminded_us >= MIN(waited_us / 2, REMINDER_MAX_US)) {
        kind->reminded_us = now_us;
        kind_has_news(kind);
    }
    return unanswered;
}

void kinds_tick(struct keeper *keeper) {
    uint64_t unanswered_news = 0;
    for (uint32_t left = MIN(keeper->wanting.length, KINDS_PER_TICK); left > 0; left--) {
        struct kind *kind = members_rotate(&keeper->wanting);
        if (kind_tick(kind))
            unanswered_news = MAX(unanswered_news, kind->news);
    }
    if (unanswered_news > 0 && keeper->settings->next_seat)
        tell_busy_sellers(keeper, unanswered_news);
    if (keeper->wanting.length > 0)
        keeper_tick_within(keeper, TICK_US);
}

struct kind *kind_find(const struct keeper *keeper, const struct id *id) {
    return g_tree_lookup(keeper->kinds, id);
}

static struct kind *kind_new(struct keeper *keeper, const struct id *id, uint32_t mac) {
    struct kind *kind = g_malloc0(sizeof *kind + mac * sizeof kind->levels[0]);
    kind->keeper = keeper;
    kind->in_stirred = kind->in_wanting = kind->in_unlisted = member_of(kind);
    kind->id = *id;
    kind->mac = mac;
    kind->follow_up = timer_of(follow_up, kind);
    listings_init(kind);
    g_tree_insert(keeper->kinds, &kind->id, kind);
    return kind;
}

void kind_add_job(struct kept_job *job) {
    struct keeper *keeper = job->keeper;
    struct id id;
    call_kind(keeper->env, job->call, &id);
    struct kind *kind = kind_find(keeper, &id);
    if (kind == NULL)
        kind = kind_new(keeper, &id, job->call->terms.mac);
    if (!has_first_seat(kind))
        kind->answered_us = env_now(keeper->env);
    kind->has_new_job = true;
    job->kind = kind;
    member_lead(&job->in_kind, &kind->jobs);
}

void kind_free(struct kind *kind) {
    struct keeper *keeper = kind->keeper;
    EACH_MEMBER (struct kept_job, job, &kind->jobs)
        kept_job_free(job);
    timer_stop(keeper->env, &kind->follow_up);
    member_leave(&kind->in_stirred);
    member_leave(&kind->in_wanting);
    member_leave(&kind->in_unlisted);
    g_tree_remove(keeper->by_news, GSIZE_TO_POINTER(kind->news));
    g_tree_remove(keeper->kinds, &kind->id);
    declines_forget(kind);
    g_clear_pointer(&kind->bookmarks, g_tree_unref);
    g_free(kind->canvass);
    g_free(kind);
}
