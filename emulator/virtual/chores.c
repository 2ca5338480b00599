#include "emulator/virtual/parts.h"

static void fire(void *owner) {
    struct chore *chore = owner;
    chore->kind->due(chore);
}

void *chore_new(struct node *node, const struct chore_kind *kind, ticket effect, int64_t due_us) {
    struct chore *chore = g_malloc0(kind->size);
    *chore = (struct chore){
        .in_node.data = chore,
        .event = event_of(fire, chore),
        .node = node,
        .kind = kind,
        .ticket = effect,
    };
    g_queue_push_tail_link(&node->chores, &chore->in_node);
    chore_schedule(chore, due_us);
    return chore;
}

void chore_schedule(struct chore *chore, int64_t due_us) {
    chore->due_us = due_us;
    event_schedule(chore->node->swarm->events, &chore->event, due_us);
}

void chore_free(struct chore *chore) {
    event_cancel(chore->node->swarm->events, &chore->event);
    g_queue_unlink(&chore->node->chores, &chore->in_node);
    if (chore->kind->drop)
        chore->kind->drop(chore);
    g_free(chore);
}

void chores_freeze(struct node *node) {
    for (GList *at = node->chores.head; at; at = at->next)
        event_cancel(node->swarm->events, &((struct chore *)at->data)->event);
}

void chores_thaw(struct node *node, int64_t frozen_us) {
    for (GList *at = node->chores.head; at; at = at->next) {
        struct chore *chore = at->data;
        if (chore->due_us != NEVER_US)
            chore_schedule(chore, chore->due_us + frozen_us);
    }
}

void chores_free(struct node *node) {
    while (!g_queue_is_empty(&node->chores))
        chore_free(g_queue_peek_head(&node->chores));
}
