/* One fuzz target for each decoder, for libFuzzer (scripts/fuzz) and for the seeded test alike. */
#pragma once

#include "base/id.h"

#include <glib.h>

struct fuzz_target {
    const char *name;
    /* Returns whether the decoder accepted the input. Aborts if it broke a promise. */
    bool (*run)(struct bytes input);
    /* A valid input, as text or made on demand. With neither, sparse random bytes get far. */
    const char *sample;
    GBytes *(*make_sample)(void);
};

/* What peers send, and what users write. Each ends with a row that has no name. */
extern const struct fuzz_target peer_targets[], user_targets[];

/* The sample, or else nothing. */
GBytes *fuzz_sample(const struct fuzz_target *target);
const struct vocabulary *fuzz_vocabulary(void);
/* A job and a workflow that use most of what they can say. */
extern const char fuzz_job_json[], fuzz_workflow_json[];
