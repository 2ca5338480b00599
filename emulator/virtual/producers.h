/* A workflow's graph, and the files of other tasks that a seat reads. */
#pragma once

#include "emulator/virtual/node.h"

/* Whether the task reads files of other tasks. */
bool producers_exist(const struct node *node, const struct run_request *request);
/* Asks the keeper which those are (struct made_files). NULL if it refuses or cannot be reached. */
GArray *producers_list(const struct node *node, const struct run_request *request);

/* The function of struct market_driver. `context` is the node. */
void virtual_read_graph(void *context, ticket effect, const struct call *call);
