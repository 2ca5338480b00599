/* `--on`: has a study's shards run elsewhere, and merges them. */
#pragma once

#include "emulator/options.h"

/* The shards of one study, on their way. */
struct outing {
    const struct options *options;
    const json_t *document;
    char *folder; /* Absolute. Shard I ends up in SHARD_PREFIX I there. */
    uint32_t shard_count;
    char **shards; /* Those folders, ending with NULL. */
};

#define SHARD_PREFIX "shard-"
#define SCENARIO_FILE "scenario.json"

/* Afterwards every cell has its summary. Call outing_end either way. */
bool outing_run(struct outing *outing, const struct options *options, struct study *study,
                GError **error);
/* Deletes the shards, if `discard`; otherwise the same command resumes from them. */
void outing_end(struct outing *outing, bool discard);

/* For the two places that shards can go to. Each returns once none is running. */
bool outing_to_slurm(const struct outing *outing, GError **error);
bool outing_to_market(const struct outing *outing, GError **error);

bool outing_write_scenario(const struct outing *outing, const json_t *document, GError **error);
/* Sleeps until the time is up or a child has ended. True if the user wants this program to stop. */
bool outing_interrupted_within(int64_t wait_us);
