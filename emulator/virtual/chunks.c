#include "emulator/virtual/chunks.h"

#include "emulator/virtual/arrivals.h"
#include "emulator/virtual/cache.h"
#include "emulator/virtual/links.h"
#include "emulator/virtual/transfer.h"

/* After this long without a byte, a real peer gives up on all its requests on a link. */
#define PATIENCE_US MINUTE_US

struct request {
    GList in_stream;
    struct chunk_order order;
    int64_t ready_us;
};

/* The requests of one job on one link. The transfer is that of the first. */
struct stream {
    struct transfer transfer;
    GList in_node;
    GQueue requests;
    bool begun;           /* The source has taken up the first request. */
    enum serving serving; /* What it then made of it. */
    bool spare;
    int64_t heard_us;
};

static uint64_t bytes_of(const struct chunk_order *order) {
    return order->chunk == CHUNK_HASHES ? 0 : chunk_size(order->blob.size, order->chunk);
}

static bool source_has(const struct node *source, const struct chunk_order *order) {
    if (order->from_origin)
        return !order->is_temporary || cache_is_whole(source, &order->blob.id);
    const struct cached_blob *cached = cache_find(source, &order->blob.id);
    return cached && (order->chunk == CHUNK_HASHES || cache_has_chunk(cached, order->chunk));
}

/* Whether the source, which is up, allows it now. */
static bool ask_permission(struct stream *stream, const struct chunk_order *order) {
    struct files_grant grant = transfer_access(stream->transfer.operation.node, order->link,
                                               &order->call->id, &order->blob.id);
    stream->spare = grant.spare_only;
    return grant.access != FILES_ACCESS_NONE;
}

static bool begin(struct stream *stream, const struct chunk_order *order) {
    struct node *node = stream->transfer.operation.node, *source = links_remote(node, order->link);
    const struct testnet *testnet = node->testnet;
    if (!ask_permission(stream, order) || !source_has(source, order))
        return false;
    stream->begun = true;
    stream->serving = SERVES_RIGHT;
    if (testnet->hooks->serving && !order->from_origin)
        stream->serving = testnet->hooks->serving(testnet->owner, source, node, order->call);
    stream->transfer.traffic = order->from_origin ? TRAFFIC_FROM_KEEPER : TRAFFIC_BETWEEN_SELLERS;
    stream->transfer.left_bytes = (double)bytes_of(order);
    return true;
}

/* How soon to look again for a chunk that the keeper itself still awaits, or 0. */
static int64_t keeper_wait_us(const struct node *node, const struct chunk_order *order) {
    if (!order->from_origin || order->chunk == CHUNK_HASHES)
        return 0;
    uint64_t end = chunk_offset(order->blob.size, order->chunk) + bytes_of(order);
    return arrival_wait_us(links_remote(node, order->link), &order->call->id,
                           (double)end / (double)order->blob.size);
}

static enum transfer_state stand_still(struct stream *stream) {
    struct operation *operation = &stream->transfer.operation;
    operation_schedule(operation, node_now(operation->node) + TRANSFER_CHECK_US);
    return TRANSFER_STALLED;
}

/* TRANSFER_BROKEN stands for a refusal too. */
static enum transfer_state serve(struct stream *stream, const struct request *request) {
    struct transfer *transfer = &stream->transfer;
    const struct node *node = transfer->operation.node;
    transfer->ready_us = request->ready_us;
    if (node_now(node) < request->ready_us || !links_flowing(node, transfer->link))
        return transfer_advance(transfer, stream->spare);
    if (!stream->begun) {
        int64_t wait_us = keeper_wait_us(node, &request->order);
        if (wait_us > 0 && ask_permission(stream, &request->order)) {
            operation_schedule(&transfer->operation, node_now(node) + wait_us);
            return TRANSFER_MOVING; /* A real keeper says that it is coming. */
        }
        if (!begin(stream, &request->order))
            return TRANSFER_BROKEN;
    } else if (stream->spare && transfer->left_bytes > 0) {
        /* While it waits for spare bandwidth, its seat may end or become a first seat. */
        if (!ask_permission(stream, &request->order))
            return TRANSFER_BROKEN;
    }
    return stream->serving == SERVES_NOTHING ? stand_still(stream)
                                             : transfer_advance(transfer, stream->spare);
}

static void answer_first(struct stream *stream, enum delivery delivery) {
    g_autofree struct request *request = g_queue_pop_head_link(&stream->requests)->data;
    const struct chunk_order *order = &request->order;
    transfer_pause(&stream->transfer);
    stream->begun = false;
    if (order->owner)
        order->answered(order->owner, order->link, order->chunk, delivery);
}

static void advance_stream(struct operation *operation) {
    struct stream *stream = (struct stream *)operation;
    int64_t now_us = node_now(operation->node);
    while (stream->requests.length > 0) {
        enum transfer_state state = serve(stream, g_queue_peek_head(&stream->requests));
        if (state != TRANSFER_STALLED)
            stream->heard_us = now_us;
        if (state == TRANSFER_DONE)
            answer_first(stream, stream->serving == SERVES_WRONG ? DELIVERED_WRONG : DELIVERED);
        else if (state == TRANSFER_BROKEN || now_us - stream->heard_us >= PATIENCE_US)
            answer_first(stream, UNDELIVERED);
        else
            return;
    }
    operation_free(operation);
}

static void clear_stream(struct operation *operation) {
    struct stream *stream = (struct stream *)operation;
    for (GList *first; (first = g_queue_pop_head_link(&stream->requests));)
        g_free(first->data);
    g_queue_unlink(&operation->node->files->streams, &stream->in_node);
    transfer_clear(&stream->transfer);
}

static const struct operation_kind stream_kind = {sizeof(struct stream), advance_stream,
                                                  clear_stream};

static struct stream *stream_for(struct node *node, const struct request *request) {
    const struct chunk_order *order = &request->order;
    GQueue *streams = &node_files(node)->streams;
    for (GList *at = streams->head; at; at = at->next) {
        struct stream *stream = at->data;
        if (stream->transfer.link == order->link &&
            id_equal(&stream->transfer.call->id, &order->call->id))
            return stream;
    }
    struct stream *stream = operation_new(node, &stream_kind, 0, request->ready_us);
    transfer_init(&stream->transfer, order->link, order->call, TRAFFIC_FROM_KEEPER);
    stream->heard_us = request->ready_us;
    stream->in_node.data = stream;
    g_queue_push_tail_link(streams, &stream->in_node);
    return stream;
}

void chunks_request(struct node *node, const struct chunk_order *order) {
    struct request *request = g_new(struct request, 1);
    *request = (struct request){{.data = request}, *order, links_reply_us(node, order->link)};
    struct stream *stream = stream_for(node, request);
    request->order.call = stream->transfer.call;
    g_queue_push_tail_link(&stream->requests, &request->in_stream);
}

void chunks_disown(struct node *node, const void *owner) {
    for (GList *stream = node_files(node)->streams.head; stream; stream = stream->next) {
        for (GList *at = ((struct stream *)stream->data)->requests.head; at; at = at->next) {
            struct request *request = at->data;
            if (request->order.owner == owner)
                request->order.owner = NULL;
        }
    }
}
