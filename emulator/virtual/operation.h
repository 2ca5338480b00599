/* Work that a machine has in progress for its peer, such as a run, a transfer or a commit. It is
 * suspended while the machine sleeps, and lost in a crash. */
#pragma once

#include "emulator/virtual/node.h"

/* The first member of a larger struct, which its kind defines. */
struct operation {
    GList in_node;
    struct event event;
    int64_t due_us;
    struct node *node;
    const struct operation_kind *kind;
    ticket ticket;
};

struct operation_kind {
    size_t size; /* Of the larger struct. */
    /* It ends the operation with operation_free, or goes on with operation_schedule. */
    void (*due)(struct operation *operation);
    void (*clear)(struct operation *operation); /* Releases what it holds. May be NULL. */
};

/* Returns the larger struct, whose other members are zeroed. */
void *operation_new(struct node *node, const struct operation_kind *kind, ticket effect,
                    int64_t due_us);
void operation_schedule(struct operation *operation, int64_t due_us);
/* Calls its `due` at once, or when its machine wakes. */
void operation_fire(struct operation *operation);
void operation_free(struct operation *operation);

void operations_suspend(struct node *node);
/* Each comes due later by the time that it was suspended. */
void operations_resume(struct node *node, int64_t suspended_us);
void operations_free(struct node *node);
