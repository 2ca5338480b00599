/* A place in at most one GQueue, embedded in its owner, so that joining and leaving never allocate
 * or search. */
#pragma once

#include <glib.h>

struct member {
    GList node;
    GQueue *queue; /* NULL while it is in none. */
};

static inline struct member member_of(void *owner) {
    return (struct member){.node.data = owner};
}

static inline void member_leave(struct member *member) {
    if (member->queue != NULL)
        g_queue_unlink(member->queue, &member->node);
    member->queue = NULL;
}

/* Goes to the back of `queue`, unless it is in it already. NULL only leaves. */
static inline void member_join(struct member *member, GQueue *queue) {
    if (member->queue == queue)
        return;
    member_leave(member);
    member->queue = queue;
    if (queue != NULL)
        g_queue_push_tail_link(queue, &member->node);
}

/* Goes to the front of `queue`. */
static inline void member_lead(struct member *member, GQueue *queue) {
    member_leave(member);
    member->queue = queue;
    g_queue_push_head_link(queue, &member->node);
}

/* Goes into `queue` behind the node `before`, or to its front if that is NULL. */
static inline void member_join_after(struct member *member, GQueue *queue, GList *before) {
    member_leave(member);
    member->queue = queue;
    g_queue_insert_after_link(queue, before, &member->node);
}

/* Moves the first of a queue that is not empty to the back, and returns its owner. */
static inline void *members_rotate(GQueue *queue) {
    GList *node = g_queue_pop_head_link(queue);
    g_queue_push_tail_link(queue, node);
    return node->data;
}

/* The owner at `*cursor`, or NULL at the end. Moves the cursor on. */
static inline void *members_step(GList **cursor) {
    GList *node = *cursor;
    if (node == NULL)
        return NULL;
    *cursor = node->next;
    return node->data;
}

/* Declares `item` as each owner in turn. The body may remove `item`, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration. */
#define EACH_MEMBER(type, item, queue)                                                             \
    GList *G_PASTE(cursor_, __LINE__) = (queue)->head;                                             \
    for (type * item; (item = members_step(&G_PASTE(cursor_, __LINE__))) != NULL;)
/* NOLINTEND(bugprone-macro-parentheses) */
