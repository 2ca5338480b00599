/* The command line of `souk emulate`. */
#pragma once

#include "emulator/study/journal.h"

struct options {
    char **arguments;  /* The scenario, or with `merge` the folders. NULL if there are none. */
    json_t *overrides; /* An array of values for each key that a flag sets, in their order. */
    char *out, *inspect, *home;
    gboolean json, merge, list, progress;
    uint32_t threads;
    struct shard shard; /* 1 of 1 unless `sharded`. */
    bool sharded;
};

/* Prints the help and exits if asked to. Call options_clear either way. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
void options_clear(struct options *options);
