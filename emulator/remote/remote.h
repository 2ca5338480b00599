/* `--on`: has a study's shards run elsewhere, and merges them. */
#pragma once

#include "emulator/options.h"

/* The shards of one study, on their way. */
struct remote {
    const struct options *options;
    const json_t *document;
    char *folder; /* Absolute. Shard I ends up in SHARD_PREFIX I there. */
    uint32_t shard_count;
    char **shards; /* Those folders, ending with NULL. */
};

#define SHARD_PREFIX "shard-"
#define SCENARIO_FILE "scenario.json"

/* Afterwards every cell has its summary. Call remote_end either way. */
bool remote_run(struct remote *remote, const struct options *options, struct study *study,
                GError **error);
/* Deletes the shards, if `discard`; otherwise the same command resumes from them. */
void remote_end(struct remote *remote, bool discard);

/* For the two places that shards can go to. Each returns once none is running. */
bool slurm_array_run(const struct remote *remote, GError **error);
bool market_job_run(const struct remote *remote, GError **error);

bool remote_write_scenario(const struct remote *remote, const json_t *document, GError **error);
/* Sleeps until the time is up or a child has ended. True if the user wants this program to stop. */
bool interrupt_wait(int64_t wait_us);
