#include "emulator/remote/remote.h"

#include "emulator/remote/interrupt.h"
#include "emulator/remote/market_job.h"
#include "emulator/remote/slurm_array.h"

bool remote_run(struct shard_set *set, const struct options *options, struct study *study,
                GError **error) {
    sigset_t signals = interrupt_signals(), before;
    sigprocmask(SIG_BLOCK, &signals, &before);
    bool ran = shard_set_init(set, options, study, error) &&
               (options->place == PLACE_SLURM ? slurm_array_run : market_job_run)(set, error);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ran && journal_merge_into(study, set->folders, error);
}
