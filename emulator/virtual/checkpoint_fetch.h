/* Brings the checkpoint that a run goes on from, from its keeper. */
#pragma once

#include "emulator/virtual/downloads.h"

struct checkpoint_fetch;

/* Makes `waiter` due when it has arrived or failed. */
struct checkpoint_fetch *checkpoint_fetch_new(struct operation *waiter,
                                              const struct run_request *request);
void checkpoint_fetch_free(struct checkpoint_fetch *fetch);
/* Sets `checkpoint` if it is here. */
enum inputs_state checkpoint_fetch_state(const struct checkpoint_fetch *fetch,
                                         struct emulated_checkpoint *checkpoint);
