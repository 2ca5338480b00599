/* `--on`: runs a study's shards on Slurm or on the market, and merges them. */
#pragma once

#include "emulator/remote/shard_set.h"

/* On success every cell has its summary. Sets up `set`: call shard_set_clear even if this fails. */
bool remote_run(struct shard_set *set, const struct options *options, struct study *study,
                GError **error);
