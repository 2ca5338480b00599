/* Steps that are interchangeable to a seller (call_kind), and their free seats. A seller asks for
 * seats of a kind, so neither a request nor a tick has to walk a backlog of jobs. */
#pragma once

#include "keeper/context.h"

struct kind {
    struct kinds *all;
    struct id id;
    uint32_t mac;
    struct member in_changed;
    GQueue steps;
    GQueue fresh;   /* Steps with fresh tasks, which are served in turn. */
    uint64_t turns; /* Counts the times that a step has joined `fresh`. */
    /* Seats taken ahead, and neither started nor recalled. Those whose inputs are fetched early may
     * wait behind a long run, so they count as free: that brings an idle seller to recall them. */
    GQueue ahead, prefetching;
    uint64_t free_seats;
    uint32_t taken_seats;   /* Seats that a seller is thought to be working on. */
    int64_t mean_run_us;    /* Of its steps' latest successes; 0 before the first. */
    uint64_t news;          /* What `kinds.news` was when seats last came free here. */
    int64_t answered_us;    /* When a seat was last taken, or no first seat was free. */
    bool has_unlisted_step; /* One has come since the kind last asked for a listing. */

    /* Each is owned by the file of its name, and may be NULL. */
    struct declines *declines;
    struct canvass *canvass;
    struct kind_listings *listings;
    struct kind_offers *offers;
    GTree *grant_bookmarks;

    GQueue levels[]; /* Tasks with a free seat, by their number of runners. */
};

struct kinds {
    struct keeper_context *context;
    GTree *by_id;
    GTree *by_news; /* Those with free seats. */
    uint64_t news;  /* Counts the times that seats have come free, which is a kind's "news". */
    GQueue changed; /* For the flush. */
};

void kinds_init(struct kinds *kinds, struct keeper_context *context);
void kinds_clear(struct kinds *kinds);

struct kind *kind_find(const struct kinds *kinds, const struct id *id);
/* Adds a step to the kind of its call, which is made if it is new. */
struct kind *kinds_add_step(struct kinds *kinds, const struct call *call, struct member *step);
/* It has no step left, and the other parts have freed their state. */
void kind_free(struct kind *kind);

/* Has the flush look at it. */
void kind_touch(struct kind *kind);
/* For the flush: takes it off the queue of changed kinds. */
void kind_flushed(struct kind *kind);
/* Seats have come free, and linked sellers are to hear of it. */
void kind_has_news(struct kind *kind);
void kind_note_answered(struct kind *kind);

static inline bool kind_has_first_seat(const struct kind *kind) {
    return kind->fresh.length > 0 || kind->levels[0].length > 0;
}
