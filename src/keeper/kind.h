/* Steps that are interchangeable to a seller (call_kind), and their free seats. A seller asks for
 * seats of a kind, so neither a request nor a tick has to walk a backlog of jobs. */
#pragma once

#include "keeper/programs.h"
#include "keeper/uplink.h"

/* A task's offer of a second seat under `--mac auto`. Set by hedge.c. */
struct hedge {
    struct ranked_member in_kind;
    struct kept_step *step;
    struct kept_task *task;
    uint32_t least_grade; /* 0 while there is no offer. */
    uint32_t displacer;   /* The run for which another was last stopped, or 0. */
    bool surveys;         /* It may need a faster seller than any that is known. */
};

struct kind {
    struct kinds *all;
    struct id id, family;
    uint32_t mac, initial_seats;
    bool mac_auto;
    struct resources needs;
    struct member in_changed;
    GQueue steps;
    struct ranked_queue fresh; /* Steps with fresh tasks, by priority and then in turn. */
    uint64_t turns;            /* Counts the times that a step has joined `fresh`. */
    uint64_t overtaken_turn;   /* What that was when one last joined in front of another. */
    /* Seats taken ahead, and neither started nor recalled. They may wait behind a long run, so they
     * count as free: that brings an idle seller to recall them. */
    GQueue ahead;
    struct ranked_queue hedges; /* By the speed that they need. */
    const struct hedge *probe;  /* Set by hedge.c. */
    uint64_t free_seats;        /* Without hedges. */
    uint32_t taken_seats;       /* Seats that a seller is thought to be working on. */
    int64_t mean_run_us;        /* Of its steps' latest successes; 0 before the first. */
    int64_t turn_us;            /* The longest mean run of any of its steps, lately. */
    uint64_t news;              /* What `kinds.news` was when seats last came free here. */
    int64_t answered_us;        /* When a seat was last taken, or no first seat was free. */
    bool has_unlisted_step;     /* One has come since the kind last asked for a listing. */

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

    struct uplink uplink; /* Started by keeper.c. */

    /* Of all jobs. Set by hedge.c. */
    struct work_model work;
    struct programs programs;
    int64_t longest_run_us; /* Lately. */
    int64_t survey_due_us;

    /* Seats that sellers are making room for, and when the last was granted. Set by seat.c. */
    uint32_t reservations;
    int64_t reserved_us;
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
    return kind->fresh.members.length > 0 || kind->levels[0].length > 0;
}

/* The only one that is on offer, or NULL. */
static inline const struct hedge *kind_first_hedge(const struct kind *kind) {
    return kind->hedges.members.head != NULL ? kind->hedges.members.head->data : NULL;
}

static inline uint64_t kind_seats_on_offer(const struct kind *kind) {
    return kind->free_seats + (kind->hedges.members.length > 0);
}

static inline bool kind_has_seat_for(const struct kind *kind, uint32_t grade) {
    return kind->free_seats > 0 ||
           (kind->hedges.members.length > 0 && kind_first_hedge(kind)->least_grade <= grade);
}
