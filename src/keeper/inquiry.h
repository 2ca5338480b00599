/* A peer's question that takes the keeper's disk to answer. */
#pragma once

#include "keeper/kept.h"

struct inquiry {
    struct keeper *keeper;
    struct member in_keeper;
    struct pending_op op;
    link_id link;
    struct public_key asker;
    struct read_request read;
    bool found;
    struct job_row job;      /* Owned. */
    const struct call *call; /* Owned. Only a hand-over has one, and is in `hand_overs` by it. */
    union {
        struct {
            struct kept_job *job;
            struct task *task;
            bool retry, was_in_memory, stale;
        } load;
        struct {
            uint32_t rows;
            uint64_t through;
        } page;
    };
};

/* NULL, after hanging up, if the link's peer has too many under way. The handlers' owner is the
 * inquiry, and the last of them frees it. */
struct inquiry *inquiry_new(struct keeper *keeper, link_id link,
                            const struct op_handlers *handlers);
void inquiry_read(struct inquiry *inquiry, enum read_kind kind, const struct id *job,
                  uint64_t number);
void inquiry_free(struct inquiry *inquiry);
