/* The layout of a task graph, for its reader and its writer. docs/files.md has the whole of it. */
#pragma once

#include "market/task_graph.h"

static inline void graph_step_wire(struct wire *wire, struct graph_step *step) {
    step->task_count = (uint32_t)wire_number(wire, step->task_count, JOB_TASKS_MAX);
    wire_require(wire, step->task_count > 0);
    wire_u32(wire, &step->terms);
    uint64_t raised = wire_number(wire, (int64_t)step->priority + PRIORITY_MAX, 2L * PRIORITY_MAX);
    step->priority = (int32_t)((int64_t)raised - PRIORITY_MAX);
    step->group = (uint32_t)wire_number(wire, step->group + 1, GRAPH_STEPS_MAX) - 1;
}

/* A node's edges are in order, and each is written as its distance from the `lowest` it could be.
 */
static inline void graph_edge_wire(struct wire *wire, struct graph_edge *edge, uint32_t lowest) {
    uint64_t number =
        wire_number(wire, (uint64_t)(edge->node - lowest) * 2 + edge->reads, 2L * GRAPH_EDGES_MAX);
    *edge = (struct graph_edge){lowest + (uint32_t)(number / 2), number % 2};
}

static inline void reused_task_wire(struct wire *wire, struct reused_task *reused) {
    wire_u32(wire, &reused->task);
    result_wire(wire, &reused->result);
    result_tail_wire(wire, &reused->result);
}
