#include "emulator/virtual/operation.h"

static void fire(void *owner) {
    struct operation *operation = owner;
    operation->due_us = NEVER_US;
    operation->kind->due(operation);
}

void *operation_new(struct node *node, const struct operation_kind *kind, ticket effect,
                    int64_t due_us) {
    struct operation *operation = g_malloc0(kind->size);
    *operation = (struct operation){
        .in_node.data = operation,
        .event = event_of(fire, operation),
        .node = node,
        .kind = kind,
        .ticket = effect,
    };
    g_queue_push_tail_link(&node->operations, &operation->in_node);
    operation_schedule(operation, due_us);
    return operation;
}

void operation_schedule(struct operation *operation, int64_t due_us) {
    operation->due_us = due_us;
    event_schedule(operation->node->testnet->events, &operation->event, due_us);
}

void operation_fire(struct operation *operation) {
    struct node *node = operation->node;
    if (node->state == NODE_ASLEEP) {
        operation->due_us = node->slept_us;
        return;
    }
    operation_schedule(operation, NEVER_US);
    fire(operation);
}

void operation_free(struct operation *operation) {
    event_cancel(operation->node->testnet->events, &operation->event);
    g_queue_unlink(&operation->node->operations, &operation->in_node);
    if (operation->kind->clear)
        operation->kind->clear(operation);
    g_free(operation);
}

void operations_suspend(struct node *node) {
    for (GList *at = node->operations.head; at; at = at->next)
        event_cancel(node->testnet->events, &((struct operation *)at->data)->event);
}

void operations_resume(struct node *node, int64_t suspended_us) {
    for (GList *at = node->operations.head; at; at = at->next) {
        struct operation *operation = at->data;
        if (operation->due_us != NEVER_US)
            operation_schedule(operation, operation->due_us + suspended_us);
    }
}

void operations_free(struct node *node) {
    while (!g_queue_is_empty(&node->operations))
        operation_free(g_queue_peek_head(&node->operations));
}
