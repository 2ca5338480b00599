/* Where each task of a workflow stands in its graph: whether what it needs has succeeded, which
 * bytes it would read, and whether anything still reads its own. This only keeps count. It lists
 * the tasks whose standing has changed, and workflow.c acts on those. */
#pragma once

#include "market/row.h"
#include "market/task_graph.h"

struct task_facts {
    uint64_t made, held_bytes, read; /* As in its lineage. */
    uint32_t shown_run;
    uint8_t state; /* An enum task_state. */
    bool withheld; /* It has succeeded, but its readers have to wait for its temporaries. */
    bool relayed;  /* The keeper has fetched those. */
    bool ready;    /* It may have seats. */
};

struct task_order;

/* Every task is open, and counts as changed. */
struct task_order *task_order_new(const struct task_graph *graph);
void task_order_free(struct task_order *order); /* Accepts NULL. */
const struct task_graph *task_order_graph(const struct task_order *order);

/* Takes in a task's new row. */
void task_order_note(struct task_order *order, const struct task_row *row);
void task_order_withhold(struct task_order *order, uint32_t task);
void task_order_end_withholding(struct task_order *order, uint32_t task, bool relayed);
void task_order_set_ready(struct task_order *order, uint32_t task, bool ready);

/* Lists the task as changed. */
void task_order_touch(struct task_order *order, uint32_t task);
/* Takes the task that was listed first. False if there is none. */
bool task_order_next_changed(struct task_order *order, uint32_t *task);
bool task_order_has_changes(const struct task_order *order);

const struct task_facts *task_order_facts(const struct task_order *order, uint32_t task);
bool task_order_needs_are_met(const struct task_order *order, uint32_t task);
/* The failure that keeps it from ever running, as for struct lineage; or NO_TASK. */
uint32_t task_order_blocker(const struct task_order *order, uint32_t task);
/* What its lineage's `read` would be if it ran now. Without temporaries no file is ever made twice,
 * so this is 0. */
uint64_t task_order_inputs(const struct task_order *order, uint32_t task);
/* How many tasks and joins read its files and have yet to succeed. */
uint32_t task_order_readers(const struct task_order *order, uint32_t task);
