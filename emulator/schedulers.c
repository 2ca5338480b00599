#include "emulator/schedulers.h"

#include "emulator/virtual/market.h"

extern const struct scheduler central_scheduler, dedicated_scheduler;

const struct scheduler *const schedulers[] = {
    &market_scheduler,
    &central_scheduler,
    &dedicated_scheduler,
    NULL,
};
