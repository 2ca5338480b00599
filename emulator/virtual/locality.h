/* The market driver's functions that say which inputs tasks and nodes have, and fetch them early.
 */
#pragma once

#include "emulator/virtual/context.h"

void virtual_find_main_inputs(void *context, ticket effect, const struct call *call);
size_t virtual_list_cached(void *context, const struct public_key *buyer, uint8_t *keys,
                           size_t capacity);
void virtual_prefetch(void *context, ticket effect, const struct run_request *request,
                      uint64_t reserved_bytes);
void virtual_end_prefetch(void *context, ticket effect);
