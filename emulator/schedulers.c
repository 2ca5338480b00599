#include "emulator/schedulers.h"

extern const struct scheduler central_scheduler, dedicated_scheduler;

const struct scheduler *const schedulers[] = {
    &central_scheduler,
    &dedicated_scheduler,
    NULL,
};
