/* Where a job's files come from, and whose they are. */
#pragma once

#include "market/driver.h"

struct file_origin {
    link_id link;
    struct id job;
    struct public_key buyer;
    bool for_seat; /* The link leads to the keeper, so the job's other sellers may help. */
};

static inline struct file_origin origin_of(link_id link, const struct call *call) {
    return (struct file_origin){link, call->id, call->buyer, false};
}

static inline struct file_origin origin_of_seat(link_id keeper, const struct call *call) {
    return (struct file_origin){keeper, call->id, call->buyer, true};
}

static inline bool origin_equal(const struct file_origin *a, const struct file_origin *b) {
    return a->link == b->link && id_equal(&a->job, &b->job) &&
           public_key_equal(&a->buyer, &b->buyer) && a->for_seat == b->for_seat;
}
