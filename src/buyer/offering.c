/* Making free seats known: first to idle sellers on open links, which costs one message each, and
 * through the DHT for whatever they leave. */
#include "buyer/kept.h"

/* How long linked sellers have to take a seat before the DHT hears of it. */
#define LINKED_HEAD_START_US (50 * MILLISECOND_US)
#define UNANSWERED_AFTER_US (900 * MILLISECOND_US)
#define REMINDER_MAX_US MINUTE_US

enum {
    KIND_LISTINGS_MAX = 32,
    LISTINGS_PER_SECOND = 20, /* Beyond those that bring a new seller. */
    OFFERS_AT_ONCE_MAX = 32,
    BUSY_SELLERS_TOLD_PER_TICK = 8,
};

static struct advert job_advert(const struct kept_job *job) {
    const struct keeper *keeper = job->keeper;
    const struct terms *terms = &job->call->terms;
    uint64_t fresh_seats = (uint64_t)(terms->task_count - job->cursor) * terms->mac;
    struct advert advert = {
        .address = dht_own_address(keeper->outbox->dht),
        .epoch = job->row.epoch,
        .free_seats = (uint32_t)(job->free_seats + fresh_seats),
        .age_us = env_now(keeper->env) - job->opened_us,
        .mean_run_us = job->successes > 0 ? job->mean_run_us : terms->estimate_us,
        .unanswered = job->kind->unanswered,
    };
    while (fresh_seats == 0 && advert.fewest_runners + 1 < terms->mac &&
           job->level_tasks[advert.fewest_runners] == 0)
        advert.fewest_runners++;
    if (terms->deadline_wall_us != 0)
        advert.time_left_us = MAX(terms->deadline_wall_us - env_wall(keeper->env), 1);
    return advert;
}

static void describe_job(void *owner, struct offer *offer) {
    const struct kept_job *job = owner;
    *offer = (struct offer){job->row.call, job->row.delegation, job_advert(job)};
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
    *advert = job != NULL ? job_advert(job) : (struct advert){0};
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

void offer_news(struct keeper *keeper, struct session *session, const struct kind *except) {
    GList *unseen = NULL;
    for (GList *node = keeper->by_news.tail;
         node != NULL && ((struct kind *)node->data)->news > session->news_seen; node = node->prev)
        unseen = node;
    for (uint32_t offered = 0; unseen != NULL && offered < OFFERS_AT_ONCE_MAX;) {
        const struct kind *kind = members_step(&unseen);
        session->news_seen = kind->news;
        if (kind != except && kind->free_seats > 0) {
            offer_kind(session, kind);
            offered++;
        }
    }
}

/* Returns whether any seller was told. Some will turn out busy, so each round tells twice as many.
 */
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
static void tell_busy_sellers(struct kind *kind) {
    uint32_t told = 0;
    EACH_MEMBER (struct bidder, bidder, &kind->keeper->busy) {
        if (bidder->session == NULL || bidder->session->news_seen >= kind->news)
            continue;
        offer_news(kind->keeper, bidder->session, NULL);
        if (++told == BUSY_SELLERS_TOLD_PER_TICK)
            break;
    }
}

static void unlist(struct kept_job *job) {
    publisher_withdraw(job->keeper->publisher, job->listing);
    job->listing = NULL;
}

/* Whether its listing gives way to needier ones. The paper's order is by age alone. */
static bool is_extra(const struct kept_job *job, const struct advert *advert) {
    return advert->fewest_runners > 0 && job->keeper->discovery->watch;
}

void kept_job_review_listing(struct kept_job *job) {
    struct kind *kind = job->kind;
    struct advert advert = job_advert(job);
    if (job->listing != NULL && advert.free_seats == 0)
        unlist(job);
    if (job->listing == NULL) {
        GQueue *line = is_extra(job, &advert) ? &kind->unlisted_extra : &kind->unlisted_first;
        member_join(&job->in_listings, advert.free_seats > 0 ? line : NULL);
    } else if (advert.free_seats != job->listed.free_seats ||
               advert.fewest_runners != job->listed.fewest_runners ||
               advert.unanswered != job->listed.unanswered) {
        job->listed = advert;
        publisher_update(job->keeper->publisher, job->listing);
    }
}

static void list(struct kept_job *job) {
    struct keeper *keeper = job->keeper;
    if (keeper->publisher == NULL)
        keeper->publisher = publisher_new(keeper->env, keeper->outbox->dht, keeper->discovery);
    member_join(&job->in_listings, &job->kind->listed);
    job->kind->listing_credit--;
    job->listed = job_advert(job);
    job->listing = publisher_list(keeper->publisher, &job->row.id, describe_job, job);
}

/* A job that lacks a runner takes the place of one that offers only extra seats. */
static bool make_room(struct kind *kind, bool for_first_seat) {
    if (kind->listed.length < KIND_LISTINGS_MAX)
        return true;
    EACH_MEMBER (struct kept_job, job, &kind->listed) {
        if (for_first_seat && is_extra(job, &job->listed)) {
            unlist(job);
            kept_job_review_listing(job);
            return true;
        }
    }
    return false;
}

/* Listings are rationed, or a stream of short jobs that linked sellers take anyway would spend
 * more on the DHT than on running. */
static void list_waiting_jobs(struct kind *kind) {
    struct env *env = kind->keeper->env;
    double earned = (double)(env_now(env) - kind->credited_us) * LISTINGS_PER_SECOND / SECOND_US;
    kind->listing_credit = MIN(kind->listing_credit + earned, KIND_LISTINGS_MAX);
    kind->credited_us = env_now(env);
    for (;;) {
        bool first = kind->unlisted_first.length > 0;
        struct kept_job *job =
            g_queue_peek_head(first ? &kind->unlisted_first : &kind->unlisted_extra);
        if (job == NULL)
            return;
        if (kind->listing_credit < 1) {
            timer_start_within(env, &kind->follow_up, SECOND_US / LISTINGS_PER_SECOND);
            return;
        }
        if (!make_room(kind, first))
            return;
        list(job);
    }
}

static void follow_up(void *owner) {
    struct kind *kind = owner;
    kind->rounds++;
    if (tell_idle_sellers(kind))
        timer_start(kind->keeper->env, &kind->follow_up,
                    LINKED_HEAD_START_US << MIN(kind->rounds, 4));
    list_waiting_jobs(kind);
}

void kind_flush(struct kind *kind) {
    member_leave(&kind->in_stirred);
    if (kind->jobs.length == 0) {
        kind_free(kind);
        return;
    }
    if (kind->announced != kind->news) {
        kind->announced = kind->news;
        kind->rounds = 0;
        if (tell_idle_sellers(kind))
            timer_start_within(kind->keeper->env, &kind->follow_up, LINKED_HEAD_START_US);
    }
    if (!timer_running(&kind->follow_up))
        list_waiting_jobs(kind);
}

void kind_has_news(struct kind *kind) {
    kind->news = ++kind->keeper->news;
    member_leave(&kind->in_by_news);
    member_join(&kind->in_by_news, &kind->keeper->by_news);
    member_join(&kind->in_stirred, &kind->keeper->stirred);
    keeper_flush_soon(kind->keeper);
}

static void set_unanswered(struct kind *kind, bool unanswered) {
    if (kind->unanswered == unanswered)
        return;
    kind->unanswered = unanswered;
    if (!unanswered)
        declines_clear(kind);
    EACH_MEMBER (struct kept_job, job, &kind->listed)
        kept_job_touch(job);
}

void kind_tick(struct kind *kind) {
    int64_t now_us = env_now(kind->keeper->env);
    /* The deadlines of a kind's jobs lie within a minute, so one job speaks for all until then. */
    EACH_MEMBER (struct kept_job, job, &kind->jobs) {
        int64_t deadline_us = job->call->terms.deadline_wall_us;
        if (deadline_us == 0 || deadline_us > env_wall(kind->keeper->env) + MINUTE_US)
            break;
        kept_job_in_time(job);
    }
    if (!has_first_seat(kind))
        kind->answered_us = now_us;
    int64_t waited_us = now_us - kind->answered_us;
    set_unanswered(kind, waited_us >= UNANSWERED_AFTER_US);
    if (!kind->unanswered)
        return;
    declines_publish(kind);
    if (kind->keeper->settings->next_seat)
        tell_busy_sellers(kind);
    /* A seller that passed these seats over may have reason to take them now. */
    if (now_us - kind->reminded_us >= MIN(waited_us / 2, REMINDER_MAX_US)) {
        kind->reminded_us = now_us;
        kind_has_news(kind);
    }
}

struct kind *kind_find(const struct keeper *keeper, const struct id *id) {
    return g_tree_lookup(keeper->kinds_by_id, id);
}

void kind_add_job(struct kept_job *job) {
    struct keeper *keeper = job->keeper;
    struct id id;
    call_kind(keeper->env, job->call, &id);
    struct kind *kind = kind_find(keeper, &id);
    if (kind == NULL) {
        kind = g_malloc0(sizeof *kind + job->call->terms.mac * sizeof kind->levels[0]);
        kind->keeper = keeper;
        kind->in_keeper = kind->in_by_news = kind->in_stirred = member_of(kind);
        kind->id = id;
        kind->mac = job->call->terms.mac;
        kind->listing_credit = KIND_LISTINGS_MAX;
        kind->credited_us = env_now(keeper->env);
        kind->follow_up = timer_of(follow_up, kind);
        member_join(&kind->in_keeper, &keeper->kinds);
        g_tree_insert(keeper->kinds_by_id, &kind->id, kind);
    }
    if (!has_first_seat(kind))
        kind->answered_us = env_now(keeper->env);
    job->kind = kind;
    member_join(&job->in_kind, &kind->jobs);
}

void kind_free(struct kind *kind) {
    EACH_MEMBER (struct kept_job, job, &kind->jobs)
        kept_job_free(job);
    timer_stop(kind->keeper->env, &kind->follow_up);
    member_leave(&kind->in_keeper);
    member_leave(&kind->in_by_news);
    member_leave(&kind->in_stirred);
    g_tree_remove(kind->keeper->kinds_by_id, &kind->id);
    g_free(kind->declines);
    g_free(kind);
}
