/* Carries out a study's runs on several threads. The results depend on neither the number of
 * threads nor their timing. */
#pragma once

#include "emulator/study/journal.h"

struct sweep_settings {
    uint32_t threads;
    struct shard shard;
    struct journal *journal;    /* May be NULL. */
    const char *rows_folder;    /* Where each run's rows of tasks go, or NULL. */
    const char *overlay_folder; /* The same for each cell's overlay. */
    bool show_progress;         /* On standard error. */
};

/* Afterwards every cell has its summary or, for one shard of several, its share of the runs. */
bool sweep_run(struct study *study, const struct sweep_settings *settings, GError **error);
