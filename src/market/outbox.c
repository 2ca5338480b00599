#include "market/outbox.h"

#include <assert.h>

/* The largest note is a CANVASS. An advert and the lengths take under 100 bytes. */
G_STATIC_ASSERT(CALL_BYTES_MAX + DELEGATION_BYTES_MAX + 100 <= DHT_NOTE_BYTES_MAX);

int number_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static struct bytes encode(const struct message *message, uint8_t *buffer, size_t capacity) {
    struct bytes encoded = message_encode(message, buffer, capacity);
    assert(encoded.size > 0); /* Every field was checked on its way in. */
    return encoded;
}

void letters_push(GQueue *letters, link_id link, uint64_t saves, const struct message *message) {
    uint8_t buffer[MESSAGE_BYTES_MAX];
    struct bytes encoded = encode(message, buffer, sizeof buffer);
    struct letter *letter = g_malloc(sizeof *letter + encoded.size);
    *letter = (struct letter){.node.data = letter, .link = link, .saves = saves, encoded.size};
    memcpy(letter->bytes, encoded.data, encoded.size);
    g_queue_push_tail_link(letters, &letter->node);
}

struct letter *letters_pop(GQueue *letters) {
    return letters->head != NULL ? g_queue_pop_head_link(letters)->data : NULL;
}

void letters_clear(GQueue *letters) {
    while (letters->head != NULL)
        g_free(letters_pop(letters));
}

void letter_open(const struct letter *letter, struct message *message) {
    message_decode((struct bytes){letter->bytes, letter->size}, message);
}

static void deliver_to_self(void *owner) {
    struct outbox *outbox = owner;
    for (struct letter *letter; (letter = letters_pop(&outbox->to_self)) != NULL; g_free(letter))
        outbox->deliver(outbox->owner, LINK_SELF, (struct bytes){letter->bytes, letter->size});
}

void outbox_init(struct outbox *outbox, struct env *env, const struct market_driver *driver,
                 struct dht *dht, void (*deliver)(void *owner, link_id link, struct bytes message),
                 void *owner) {
    *outbox = (struct outbox){
        .env = env,
        .driver = driver,
        .dht = dht,
        .self_delivery = timer_of(deliver_to_self, outbox),
        .deliver = deliver,
        .owner = owner,
        .ops = g_tree_new_with_data(number_order, NULL),
    };
}

void outbox_clear(struct outbox *outbox) {
    timer_stop(outbox->env, &outbox->self_delivery);
    letters_clear(&outbox->held);
    letters_clear(&outbox->to_self);
    g_tree_unref(outbox->ops);
}

void outbox_send(struct outbox *outbox, link_id link, const struct message *message) {
    uint64_t saves = message_needs_commit(message->type) ? outbox->saves : 0;
    if (link == LINK_SELF) {
        /* Both ends share one disk, which keeps their rows in order: there is no need to wait. */
        letters_push(&outbox->to_self, link, 0, message);
        timer_start_within(outbox->env, &outbox->self_delivery, 0);
    } else if (saves > outbox->committed || outbox->held.length > 0) {
        letters_push(&outbox->held, link, saves, message);
    } else {
        uint8_t buffer[MESSAGE_BYTES_MAX];
        outbox->driver->send(outbox->env->context, link, encode(message, buffer, sizeof buffer));
    }
}

void outbox_send_note(struct outbox *outbox, const struct contact *to,
                      const struct message *message) {
    uint8_t note[DHT_NOTE_BYTES_MAX] = {NOTE_MARKET};
    size_t size = 1 + encode(message, note + 1, sizeof note - 1).size;
    dht_send_note(outbox->dht, to, (struct bytes){note, size});
}

void outbox_hang_up(struct outbox *outbox, link_id link) {
    if (link >= LINK_FIRST)
        outbox->driver->hang_up(outbox->env->context, link);
}

void outbox_save(struct outbox *outbox, const struct row *row) {
    outbox->saves++;
    outbox->driver->save(outbox->env->context, row);
}

void outbox_on_committed(struct outbox *outbox, uint64_t saves) {
    outbox->committed = saves;
    for (struct letter *letter;
         (letter = g_queue_peek_head(&outbox->held)) != NULL && letter->saves <= saves;) {
        outbox->driver->send(outbox->env->context, letter->link,
                             (struct bytes){letter->bytes, letter->size});
        g_free(letters_pop(&outbox->held));
    }
}

static ticket begin(struct outbox *outbox, struct pending_op *op) {
    outbox_cancel_op(outbox, op);
    op->ticket = ++outbox->last_ticket;
    g_tree_insert(outbox->ops, GSIZE_TO_POINTER(op->ticket), op);
    return op->ticket;
}

void outbox_read(struct outbox *outbox, struct pending_op *op, const struct read_request *request) {
    outbox->driver->read(outbox->env->context, begin(outbox, op), request);
}

void outbox_collect(struct outbox *outbox, struct pending_op *op,
                    const struct collect_request *request) {
    outbox->driver->collect(outbox->env->context, begin(outbox, op), request);
}

void outbox_start_run(struct outbox *outbox, struct pending_op *op,
                      const struct run_request *request) {
    outbox->driver->start_run(outbox->env->context, begin(outbox, op), request);
}

struct pending_op *outbox_find_op(const struct outbox *outbox, ticket number) {
    return g_tree_lookup(outbox->ops, GSIZE_TO_POINTER(number));
}

void outbox_cancel_op(struct outbox *outbox, struct pending_op *op) {
    if (op->ticket != 0)
        g_tree_remove(outbox->ops, GSIZE_TO_POINTER(op->ticket));
    op->ticket = 0;
}
