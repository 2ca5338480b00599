/* Every scheduler that `--scheduler` can name. */
#pragma once

#include "emulator/model/scheduler.h"

/* Ends with NULL. The first is the default. */
extern const struct scheduler *const schedulers[];
