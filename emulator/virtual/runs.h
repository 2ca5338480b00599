/* Runs, and the transfers of files before and after them. Only their time is emulated: there are
 * no processes and no bytes. */
#pragma once

#include "emulator/virtual/node.h"

/* The functions of struct market_driver. `context` is the node. */
void runs_start(void *context, ticket effect, const struct run_request *request);
void runs_stop(void *context, ticket effect, bool grace);
void runs_collect(void *context, ticket effect, const struct collect_request *request);
