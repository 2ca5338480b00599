/* Whether a busy seller would run a task. One with no free slot neither watches nor asks, so before
 * a task fails on one seller's word, the keeper asks the peers that it can reach. */
#pragma once

#include "keeper/job.h"

struct canvass_question {
    struct kept_job *job;
    /* Whether the task could be given to that seller. */
    bool (*admits)(const void *task, const struct public_key *seller);
    const void *task;
};

struct canvass_answer {
    bool willing;    /* A seller that the task admits has said that it will come. */
    int64_t wait_us; /* Until it is worth asking again; 0 if nobody will come. */
};

struct canvass_answer canvass_ask(const struct canvass_question *question);
void canvass_on_willing(struct kind *kind, const struct public_key *seller);
void canvass_free(struct kind *kind);
