/* The swarm's driver: brings the inputs of a run to its node. The core chooses every source. */
#pragma once

#include "emulator/virtual/operation.h"

extern const struct swarm_driver downloads_driver;

/* When the oldest of the node's downloads began; NEVER_US if it has none. */
int64_t downloads_oldest_us(const struct node *node);

struct run_inputs;

/* Starts to fetch what the node lacks of the inputs of a run, and makes `waiter` due whenever one
 * of them has arrived or failed. `read` is NULL, or lists the struct made_files among them. Returns
 * NULL if the task has no input. It calls into the peer. */
struct run_inputs *run_inputs_new(struct operation *waiter, const struct run_request *request,
                                  const GArray *read);
/* Accepts NULL. A download that no other run waits for is cancelled in a later event. */
void run_inputs_free(struct run_inputs *inputs);

enum inputs_state {
    INPUTS_COMING,
    INPUTS_HERE,
    INPUTS_FAILED,
    INPUTS_LOST, /* Neither a partner nor the keeper gave a temporary. */
};
/* Accepts NULL. */
enum inputs_state run_inputs_state(const struct run_inputs *inputs);
