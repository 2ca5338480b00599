/* Each task's main input, by which a keeper matches tasks with the sellers that hold it. */
#pragma once

#include "market/driver.h"

struct files;

/* The market driver's `find_main_inputs`. `found` is as peer_on_main_inputs. */
typedef void main_inputs_found(void *owner, ticket ticket, const input_key *keys);
void files_find_main_inputs(struct files *files, ticket number, const struct call *call,
                            main_inputs_found *found, void *owner);

/* The market driver's `list_cached`. */
size_t files_list_cached(struct files *files, const struct public_key *buyer, uint8_t *keys,
                         size_t capacity);
