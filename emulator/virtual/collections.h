/* Fetching the files of results, checkpoints and hand-overs. Only their time is emulated. */
#pragma once

#include "emulator/virtual/node.h"

/* The `collect` of struct market_driver. `context` is the node. */
void virtual_collect(void *context, ticket effect, const struct collect_request *request);
