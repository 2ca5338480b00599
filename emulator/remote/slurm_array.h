/* Runs shards as a Slurm job array. Its nodes must see this program, the traces and the folder. */
#pragma once

#include "emulator/remote/shard_set.h"

/* Returns once no shard is running. The caller has blocked interrupt_signals(). */
bool slurm_array_run(const struct shard_set *set, GError **error);
