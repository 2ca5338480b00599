/* The market driver's `bind`. An emulated list stands for the files that it names: its id is a
 * digest of their results. */
#pragma once

#include "emulator/virtual/context.h"

void virtual_bind(void *context, ticket effect, const struct call *call,
                  struct bytes prerequisites);
/* Adds the manifest of the next result to the id of a list. */
void bound_id_extend(struct id *list, struct bytes manifest);
