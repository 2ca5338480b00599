#include "keeper/listing.h"

#include "keeper/offering.h"

#define LISTING_TURN_US (200 * MILLISECOND_US)

enum {
    KIND_LISTINGS_MAX = 32,
    KEEPER_LISTINGS_MAX = 256, /* As many of one owner's records as a label holds. */
    LISTINGS_PER_SECOND = 20,  /* Of one kind, beyond those that bring a new seller. */
};

static void describe_job(void *owner, struct offer *offer) {
    *offer = kept_job_offer(owner);
}

/* One first seat of a kind is enough to search the whole market with, as a seller that it finds is
 * then offered the others. */
static void choose_searcher(struct kind *kind) {
    const struct kept_job *former = kind->searcher;
    if (former != NULL && former->listing != NULL) {
        if (former->listed.fewest_runners == 0)
            return;
        publisher_confine(former->listing, true);
    }
    kind->searcher = NULL;
    EACH_MEMBER (struct kept_job, job, &kind->listed) {
        if (job->listing != NULL && job->listed.fewest_runners == 0) {
            kind->searcher = job;
            publisher_confine(job->listing, false);
            return;
        }
    }
}

static void unlist(struct kept_job *job) {
    publisher_withdraw(job->keeper->publisher, job->listing);
    job->listing = NULL;
    member_leave(&job->in_listed);
    choose_searcher(job->kind);
}

/* Whether its listing gives way to needier ones. The paper's order is by age alone. */
static bool is_extra(const struct kept_job *job, const struct advert *advert) {
    return advert->fewest_runners > 0 && job->keeper->discovery->watch;
}

void listing_review(struct kept_job *job) {
    struct kind *kind = job->kind;
    struct advert advert = kept_job_advert(job);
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
        choose_searcher(kind);
    }
}

static void list(struct kept_job *job) {
    struct keeper *keeper = job->keeper;
    if (keeper->publisher == NULL)
        keeper->publisher = publisher_new(keeper->env, keeper->outbox->dht, keeper->discovery);
    member_join(&job->in_listings, &job->kind->listed);
    member_join(&job->in_listed, &keeper->listed);
    job->kind->has_new_job = false;
    job->listed = kept_job_advert(job);
    job->listing = publisher_list(keeper->publisher, &job->row.id, describe_job, job);
    publisher_confine(job->listing, true);
    choose_searcher(job->kind);
}

/* A job that lacks a runner takes the place of one that offers only extra seats. */
static bool make_room(struct kind *kind, bool for_first_seat) {
    const struct keeper *keeper = kind->keeper;
    if (kind->listed.length < KIND_LISTINGS_MAX && keeper->listed.length < KEEPER_LISTINGS_MAX &&
        keeper->unlisted.length == 0)
        return true;
    EACH_MEMBER (struct kept_job, job, &kind->listed) {
        if (for_first_seat && is_extra(job, &job->listed)) {
            unlist(job);
            listing_review(job);
            return true;
        }
    }
    return false;
}

static struct kept_job *next_to_list(struct kind *kind) {
    return g_queue_peek_head(kind->unlisted_first.length > 0 ? &kind->unlisted_first
                                                             : &kind->unlisted_extra);
}

/* With more kinds than listings, they take turns. The newest job goes first, so that a backlog that
 * nobody can run does not hide it. */
static void await_turn(struct kind *kind) {
    struct keeper *keeper = kind->keeper;
    if (kind->has_new_job)
        member_lead(&kind->in_unlisted, &keeper->unlisted);
    else
        member_join(&kind->in_unlisted, &keeper->unlisted);
    kind->has_new_job = false;
    timer_start_within(keeper->env, &keeper->listing_turn, LISTING_TURN_US);
}

void listings_take_turn(void *owner) {
    struct keeper *keeper = owner;
    struct kept_job *job = NULL;
    while (job == NULL && keeper->unlisted.length > 0) {
        struct kind *kind = g_queue_peek_head(&keeper->unlisted);
        member_leave(&kind->in_unlisted);
        job = next_to_list(kind);
    }
    if (job == NULL)
        return;
    if (keeper->listed.length >= KEEPER_LISTINGS_MAX) {
        struct kept_job *longest = g_queue_peek_head(&keeper->listed);
        unlist(longest);
        listing_review(longest);
        kept_job_touch(longest);
    }
    list(job);
    timer_start(keeper->env, &keeper->listing_turn, LISTING_TURN_US);
}

static void set_credit(struct kind *kind, double credit) {
    kind->listing_credit = MIN(credit, KIND_LISTINGS_MAX);
    kind->credited_us = env_now(kind->keeper->env);
    kind->credited_links = kind->keeper->links_opened;
}

void listings_init(struct kind *kind) {
    set_credit(kind, KIND_LISTINGS_MAX);
}

void listings_fill(struct kind *kind) {
    struct env *env = kind->keeper->env;
    double earned = (double)(env_now(env) - kind->credited_us) * LISTINGS_PER_SECOND / SECOND_US +
                    (double)(kind->keeper->links_opened - kind->credited_links);
    set_credit(kind, kind->listing_credit + earned);
    for (struct kept_job *job; (job = next_to_list(kind)) != NULL; kind->listing_credit--) {
        if (kind->listing_credit < 1) {
            timer_start_within(env, &kind->follow_up, SECOND_US / LISTINGS_PER_SECOND);
            return;
        }
        if (!make_room(kind, kind->unlisted_first.length > 0)) {
            if (kind->listed.length == 0)
                await_turn(kind);
            return;
        }
        list(job);
    }
}
