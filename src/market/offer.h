/* A call together with its keeper's changing advert: what a seller discovers. */
#pragma once

#include "market/call.h"
#include "market/speed.h"

struct advert {
    struct address address; /* The keeper's. */
    uint32_t epoch;
    uint32_t free_seats;
    uint32_t fewest_runners; /* On a task with a free seat; 0 while a first seat is free. */
    int64_t age_us;          /* Since the job was submitted. */
    int64_t mean_run_us;     /* Measured, or else the buyer's estimate; 0 if unknown. */
    int64_t time_left_us;    /* To the deadline; 0 for none. */
    uint32_t least_grade;    /* If not 0, the seat is a hedge, for sellers at least this fast. */
    int32_t priority;        /* Among its buyer's jobs. */
    int64_t longest_run_us;  /* Of its finished runs; 0 if unknown. */
    int64_t work_us;         /* A guess at a run's time at speed 1, even from other jobs; or 0. */
    bool own_inputs;         /* As in struct grant. */
    bool only_queued;        /* The free seats are short tasks that other sellers have queued. */
    bool unanswered;         /* Nobody has taken it: sellers that decline should say why. */
};

/* It is signed by being a DHT record of the keeper's, or by arriving on a link to the keeper. */
struct offer {
    struct bytes call, delegation;
    struct advert advert;
};

void advert_wire(struct wire *wire, struct advert *advert);
void offer_wire(struct wire *wire, struct offer *offer);

struct discovery_settings {
    bool watch;  /* Sellers leave watches and are woken. */
    bool shards; /* Labels split as the market grows. */
};
