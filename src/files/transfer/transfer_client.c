#include "files/transfer/transfer_client.h"

#include <event2/buffer.h>
#include <event2/event.h>

/* Without a reply for this long, everything asked on a link fails. */
static const struct timeval STALL = {.tv_sec = 60};

struct pending_request {
    struct frame request;
    reply_handler *handler;
    void *owner; /* NULL once forgotten. */
};

struct client_link {
    struct files *files;
    link_id link;
    uint64_t last_number;
    GQueue asked, unsent;
    bool closed;
    struct event *stall;
    struct deferred_call closing;
};

bool frame_send(struct files *files, link_id link, struct frame frame, struct evbuffer *payload) {
    if (files->blobs.closing)
        return false;
    uint8_t header[FRAME_HEADER_BYTES_MAX];
    struct wire wire = wire_writer(header, sizeof header);
    frame_wire(&wire, &frame);
    struct evbuffer *whole = evbuffer_new();
    evbuffer_add(whole, header, wire.used);
    if (payload)
        evbuffer_add_buffer(whole, payload);
    bool sent = files->host.send(files->context, link, whole);
    evbuffer_free(whole);
    return sent;
}

static void answer(struct pending_request *pending, enum reply_status status,
                   struct evbuffer *payload) {
    if (pending->owner)
        pending->handler(pending->owner, status, status == REPLY_OK ? payload : NULL);
    g_free(pending);
}

/* Leaves alone what the handlers ask in turn, which has a later number. */
static void lose_all(struct client_link *channel) {
    uint64_t last = channel->last_number;
    GQueue *queues[] = {&channel->asked, &channel->unsent};
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++)
        for (const struct pending_request *first;
             (first = g_queue_peek_head(queues[i])) && first->request.number <= last;)
            answer(g_queue_pop_head(queues[i]), REPLY_LOST, NULL);
}

static void finish_closing(void *owner) {
    struct client_link *channel = owner;
    while (channel->asked.head || channel->unsent.head)
        lose_all(channel);
    g_hash_table_remove(channel->files->channels, &channel->link);
    event_free(channel->stall);
    g_free(channel);
}

static void close_channel(struct client_link *channel) {
    if (!channel->closed)
        workers_defer(channel->files->workers, &channel->closing, finish_closing, channel);
    channel->closed = true;
}

static void send_unsent(struct client_link *channel) {
    while (!channel->closed && channel->unsent.head && channel->asked.length < REQUESTS_MAX) {
        struct pending_request *pending = g_queue_pop_head(&channel->unsent);
        g_queue_push_tail(&channel->asked, pending);
        if (!frame_send(channel->files, channel->link, pending->request, NULL))
            close_channel(channel);
    }
    if (channel->asked.head && !evtimer_pending(channel->stall, NULL))
        evtimer_add(channel->stall, &STALL);
}

static void on_stall(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    lose_all(owner);
    send_unsent(owner);
}

void transfer_client_ask(struct files *files, link_id link, const struct frame *request,
                         reply_handler *handler, void *owner) {
    struct client_link *channel = g_hash_table_lookup(files->channels, &link);
    if (!channel) {
        channel = g_new(struct client_link, 1);
        *channel = (struct client_link){.files = files, .link = link};
        channel->stall = evtimer_new(files->base, on_stall, channel);
        g_hash_table_insert(files->channels, &channel->link, channel);
    }
    struct pending_request *pending = g_new(struct pending_request, 1);
    *pending = (struct pending_request){*request, handler, owner};
    pending->request.number = ++channel->last_number;
    g_queue_push_tail(&channel->unsent, pending);
    if (link < LINK_FIRST)
        close_channel(channel);
    send_unsent(channel);
}

static void forget_request(void *item, void *owner) {
    struct pending_request *pending = item;
    if (pending->owner == owner)
        pending->owner = NULL;
}

void transfer_client_forget(struct files *files, link_id link, const void *owner) {
    struct client_link *channel = g_hash_table_lookup(files->channels, &link);
    if (!channel)
        return;
    g_queue_foreach(&channel->asked, forget_request, (void *)owner);
    g_queue_foreach(&channel->unsent, forget_request, (void *)owner);
}

static int has_other_number(const void *pending, const void *reply) {
    return ((const struct pending_request *)pending)->request.number !=
           ((const struct frame *)reply)->number;
}

void transfer_client_on_reply(struct files *files, link_id link, const struct frame *reply,
                              struct evbuffer *payload) {
    struct client_link *channel = g_hash_table_lookup(files->channels, &link);
    GList *found = channel ? g_queue_find_custom(&channel->asked, reply, has_other_number) : NULL;
    if (!found) /* It was given up on. */
        return;
    struct pending_request *pending = found->data;
    /* Only the oldest request counts as progress, or a peer could leave one unanswered for ever. */
    if (found == channel->asked.head)
        evtimer_del(channel->stall);
    g_queue_delete_link(&channel->asked, found);
    send_unsent(channel);
    answer(pending, reply->status, payload);
}

void transfer_client_on_closed(struct files *files, link_id link) {
    struct client_link *channel = g_hash_table_lookup(files->channels, &link);
    if (channel)
        close_channel(channel);
}

bool reply_fail(enum reply_status status, const char *what, GError **error) {
    if (status == REPLY_MISSING)
        return files_fail(error, FILES_ERROR_INVALID, "the other peer does not have %s", what);
    if (status == REPLY_REFUSED)
        return files_fail(error, FILES_ERROR_BROKEN, "the other peer refused to send %s", what);
    return files_fail(error, FILES_ERROR_BROKEN, "the connection broke while fetching %s", what);
}
