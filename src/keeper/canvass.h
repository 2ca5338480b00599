/* Asks busy sellers whether they would run a task. A seller with no free slot does not look for
 * work, so before a task fails on one seller's report, the keeper asks the peers within reach. */
#pragma once

#include "keeper/step.h"

struct canvass_question {
    struct kept_step *step;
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
