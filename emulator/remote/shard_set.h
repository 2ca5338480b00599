/* The shards of one study that runs elsewhere, and the folder in which their runs are collected. */
#pragma once

#include "emulator/options.h"

#define SHARD_PREFIX "shard-"
#define SCENARIO_FILE "scenario.json"

struct shard_set {
    const struct options *options;
    const json_t *document;
    char *folder; /* Absolute. */
    uint32_t shard_count;
    char **folders; /* `folder`/shard-I for each shard I, from 1. Ends with NULL. */
};

/* Chooses the number of shards and makes the folder. Call shard_set_clear even if it fails. */
bool shard_set_init(struct shard_set *set, const struct options *options, const struct study *study,
                    GError **error);
/* Deletes the folder if `discard`. Otherwise the same command resumes from the shards in it. */
void shard_set_clear(struct shard_set *set, bool discard);

/* Writes `document` to SCENARIO_FILE in the folder. */
bool shard_set_write_scenario(const struct shard_set *set, const json_t *document, GError **error);
