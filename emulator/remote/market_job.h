/* Runs shards as the tasks of one souk job, which carries this program and the traces. */
#pragma once

#include "emulator/remote/shard_set.h"

/* Returns once no shard is running. The caller has blocked interrupt_signals(). */
bool market_job_run(const struct shard_set *set, GError **error);
