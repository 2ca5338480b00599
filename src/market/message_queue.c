#include "market/message_queue.h"

#include <assert.h>

struct queued_message *message_queue_push(GQueue *queue, link_id link,
                                          const struct message *message) {
    uint8_t buffer[MESSAGE_BYTES_MAX];
    struct bytes encoded = message_encode(message, buffer, sizeof buffer);
    assert(encoded.size > 0); /* Every field was checked on its way in. */
    struct queued_message *queued = g_malloc(sizeof *queued + encoded.size);
    *queued = (struct queued_message){.node.data = queued, .link = link, .size = encoded.size};
    memcpy(queued->bytes, encoded.data, encoded.size);
    g_queue_push_tail_link(queue, &queued->node);
    return queued;
}

struct queued_message *message_queue_pop(GQueue *queue) {
    return queue->head != NULL ? g_queue_pop_head_link(queue)->data : NULL;
}

void message_queue_clear(GQueue *queue) {
    while (queue->head != NULL)
        g_free(message_queue_pop(queue));
}

void queued_message_decode(const struct queued_message *queued, struct message *message) {
    message_decode((struct bytes){queued->bytes, queued->size}, message);
}
