/* Messages that wait in a GQueue, encoded so that they own their bytes. */
#pragma once

#include "market/driver.h"
#include "market/message.h"

#include <glib.h>

/* Freed with g_free. */
struct queued_message {
    GList node;
    link_id link;
    uint64_t saves; /* For the outbox: how many rows must be durable before it leaves. */
    size_t size;
    uint8_t bytes[];
};

struct queued_message *message_queue_push(GQueue *queue, link_id link,
                                          const struct message *message);
struct queued_message *message_queue_pop(GQueue *queue); /* NULL if there is none. */
void message_queue_clear(GQueue *queue);
/* `message` borrows from `queued`. */
void queued_message_decode(const struct queued_message *queued, struct message *message);
