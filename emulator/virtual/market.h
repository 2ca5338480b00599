/* The scheduler that is souk itself: every host is a real peer on the virtual driver. */
#pragma once

#include "emulator/model/scheduler.h"

extern const struct scheduler market_scheduler;
