#include "keeper/listings.h"

#include "keeper/publisher.h"

#define TURN_US (200 * MILLISECOND_US)

enum {
    KIND_LISTINGS_MAX = 32,
    KEEPER_LISTINGS_MAX = 256, /* As many of one owner's records as a label holds. */
    LISTINGS_PER_SECOND = 20,  /* Of one kind, beyond those that bring a new seller. */
};

struct listings {
    const struct sessions *sessions;
    struct keeper_context *context;
    struct publisher *publisher; /* NULL until it is needed. */
    GQueue listed;               /* Jobs in the DHT, longest first. */
    GQueue waiting;              /* Kinds that wait for a place among those. */
    struct timer turn;
};

struct kind_listings {
    struct kind *kind;
    struct member in_waiting;
    GQueue listed, unlisted_first, unlisted_extra; /* Jobs with free seats. */
    struct job_listing *searcher;                  /* The one that may go to every shard. */
    double credit;
    int64_t credited_us;
    uint64_t credited_links;
};

struct job_listing {
    struct kept_job *job;
    struct kind_listings *kind;
    struct member in_kind, in_listed;
    struct listing *published; /* NULL while it is not in the DHT. */
    struct advert advert;      /* As the publisher last heard it. */
};

static void set_credit(const struct listings *listings, struct kind_listings *kind, double credit) {
    kind->credit = MIN(credit, KIND_LISTINGS_MAX);
    kind->credited_us = env_now(listings->context->env);
    kind->credited_links = listings->sessions->opened;
}

static struct kind_listings *state_of_kind(const struct listings *listings, struct kind *kind) {
    if (kind->listings == NULL) {
        kind->listings = g_new(struct kind_listings, 1);
        *kind->listings =
            (struct kind_listings){.kind = kind, .in_waiting = member_of(kind->listings)};
        set_credit(listings, kind->listings, KIND_LISTINGS_MAX);
    }
    return kind->listings;
}

static struct job_listing *state_of_job(const struct listings *listings, struct kept_job *job) {
    if (job->listing == NULL) {
        job->listing = g_new(struct job_listing, 1);
        *job->listing = (struct job_listing){.job = job,
                                             .kind = state_of_kind(listings, job->kind),
                                             .in_kind = member_of(job->listing),
                                             .in_listed = member_of(job->listing)};
    }
    return job->listing;
}

/* Only one job of a kind, one with a free first seat, is published to every shard. A seller that
 * finds it is then offered the others. */
static void choose_searcher(struct kind_listings *kind) {
    const struct job_listing *former = kind->searcher;
    if (former != NULL && former->published != NULL) {
        if (former->advert.fewest_runners == 0)
            return;
        publisher_confine(former->published, true);
    }
    kind->searcher = NULL;
    EACH_MEMBER (struct job_listing, job, &kind->listed) {
        if (job->published != NULL && job->advert.fewest_runners == 0) {
            kind->searcher = job;
            publisher_confine(job->published, false);
            return;
        }
    }
}

static void unlist(struct listings *listings, struct job_listing *job) {
    publisher_withdraw(listings->publisher, g_steal_pointer(&job->published));
    member_leave(&job->in_listed);
    choose_searcher(job->kind);
}

/* Whether it offers only extra seats, and so gives way to other jobs. Classic mode ignores that. */
static bool is_extra(const struct listings *listings, const struct advert *advert) {
    return advert->fewest_runners > 0 && listings->context->discovery->watch;
}

void listings_review(struct listings *listings, struct kept_job *job) {
    struct job_listing *state = state_of_job(listings, job);
    struct advert advert = kept_job_advert(job);
    if (state->published != NULL && advert.free_seats == 0)
        unlist(listings, state);
    if (state->published == NULL) {
        GQueue *queue = is_extra(listings, &advert) ? &state->kind->unlisted_extra
                                                    : &state->kind->unlisted_first;
        member_join(&state->in_kind, advert.free_seats > 0 ? queue : NULL);
    } else if (advert.free_seats != state->advert.free_seats ||
               advert.fewest_runners != state->advert.fewest_runners ||
               advert.unanswered != state->advert.unanswered) {
        state->advert = advert;
        publisher_update(listings->publisher, state->published);
        choose_searcher(state->kind);
    }
}

static void describe_job(void *job, struct offer *offer) {
    *offer = kept_job_offer(job);
}

static void list(struct listings *listings, struct job_listing *state) {
    struct keeper_context *context = listings->context;
    struct kept_job *job = state->job;
    if (listings->publisher == NULL)
        listings->publisher = publisher_new(context->env, context->outbox->dht, context->discovery);
    member_join(&state->in_kind, &state->kind->listed);
    member_join(&state->in_listed, &listings->listed);
    job->kind->has_unlisted_job = false;
    state->advert = kept_job_advert(job);
    state->published = publisher_list(listings->publisher, &job->row.id, describe_job, job);
    publisher_confine(state->published, true);
    choose_searcher(state->kind);
}

/* A job that lacks a runner takes the place of one that offers only extra seats. */
static bool make_room(struct listings *listings, struct kind_listings *kind) {
    if (kind->listed.length < KIND_LISTINGS_MAX && listings->listed.length < KEEPER_LISTINGS_MAX &&
        listings->waiting.length == 0)
        return true;
    EACH_MEMBER (struct job_listing, state, &kind->listed) {
        if (kind->unlisted_first.length > 0 && is_extra(listings, &state->advert)) {
            unlist(listings, state);
            listings_review(listings, state->job);
            return true;
        }
    }
    return false;
}

static struct job_listing *next_to_list(struct kind_listings *kind) {
    return g_queue_peek_head(kind->unlisted_first.length > 0 ? &kind->unlisted_first
                                                             : &kind->unlisted_extra);
}

/* With more kinds than listings, they take turns. The newest job goes first, so that a backlog that
 * nobody can run does not hide it. */
static void await_turn(struct listings *listings, struct kind_listings *kind) {
    if (kind->kind->has_unlisted_job)
        member_lead(&kind->in_waiting, &listings->waiting);
    else
        member_join(&kind->in_waiting, &listings->waiting);
    kind->kind->has_unlisted_job = false;
    timer_start_within(listings->context->env, &listings->turn, TURN_US);
}

static void take_turn(void *owner) {
    struct listings *listings = owner;
    struct job_listing *next = NULL;
    while (next == NULL && listings->waiting.length > 0) {
        struct kind_listings *kind = g_queue_peek_head(&listings->waiting);
        member_leave(&kind->in_waiting);
        next = next_to_list(kind);
    }
    if (next == NULL)
        return;
    if (listings->listed.length >= KEEPER_LISTINGS_MAX) {
        struct job_listing *longest = g_queue_peek_head(&listings->listed);
        unlist(listings, longest);
        listings_review(listings, longest->job);
        kept_job_touch(longest->job);
    }
    list(listings, next);
    timer_start(listings->context->env, &listings->turn, TURN_US);
}

int64_t listings_fill(struct listings *listings, struct kind *kind) {
    struct kind_listings *state = state_of_kind(listings, kind);
    int64_t since_us = env_now(listings->context->env) - state->credited_us;
    double earned = (double)since_us * LISTINGS_PER_SECOND / SECOND_US +
                    (double)(listings->sessions->opened - state->credited_links);
    set_credit(listings, state, state->credit + earned);
    for (struct job_listing *next; (next = next_to_list(state)) != NULL; state->credit--) {
        if (state->credit < 1)
            return SECOND_US / LISTINGS_PER_SECOND;
        if (!make_room(listings, state)) {
            if (state->listed.length == 0)
                await_turn(listings, state);
            break;
        }
        list(listings, next);
    }
    return NEVER_US;
}

void listings_touch(struct kind *kind) {
    if (kind->listings == NULL)
        return;
    EACH_MEMBER (struct job_listing, state, &kind->listings->listed)
        kept_job_touch(state->job);
}

void listings_on_link_opened(struct listings *listings) {
    if (listings->waiting.length > 0)
        timer_start(listings->context->env, &listings->turn, 0);
}

void listings_forget_job(struct listings *listings, struct kept_job *job) {
    g_autofree struct job_listing *state = g_steal_pointer(&job->listing);
    if (state == NULL)
        return;
    if (state->published != NULL && listings->publisher != NULL)
        unlist(listings, state);
    member_leave(&state->in_kind);
    member_leave(&state->in_listed);
}

void listings_forget_kind(struct kind *kind) {
    if (kind->listings != NULL)
        member_leave(&kind->listings->in_waiting);
    g_clear_pointer(&kind->listings, g_free);
}

struct listings *listings_new(const struct sessions *sessions) {
    struct listings *listings = g_new(struct listings, 1);
    *listings = (struct listings){
        .sessions = sessions, .context = sessions->context, .turn = timer_of(take_turn, listings)};
    return listings;
}

void listings_stop_publishing(struct listings *listings) {
    g_clear_pointer(&listings->publisher, publisher_free);
}

void listings_free(struct listings *listings) {
    timer_stop(listings->context->env, &listings->turn);
    g_free(listings);
}
