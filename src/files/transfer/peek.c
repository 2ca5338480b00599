#include "files/transfer/peek.h"

#include "files/transfer/transfer_client.h"

#include <event2/buffer.h>

struct peek_request {
    struct files *files;
    struct frame request;
    bool may_forward;
    peek_done *done;
    void *owner;
    struct deferred_call start;
};

static void finish(struct peek_request *peek, bool running, struct bytes bytes) {
    if (!peek->files->quiet)
        peek->done(peek->owner, running, bytes);
    g_free(peek);
}

static void on_reply(void *owner, enum reply_status status, struct evbuffer *payload) {
    if (status != REPLY_OK) {
        finish(owner, false, (struct bytes){0});
        return;
    }
    size_t size = MIN(evbuffer_get_length(payload), (size_t)PEEK_BYTES_MAX);
    finish(owner, true, (struct bytes){evbuffer_pullup(payload, (ssize_t)size), size});
}

static void start(void *owner) {
    struct peek_request *peek = owner;
    struct files *files = peek->files;
    const struct frame *request = &peek->request;
    uint8_t buffer[PEEK_BYTES_MAX];
    ssize_t size = -1;
    if (files->runner.read_live)
        size = files->runner.read_live(files->runner_context, &request->job, request->run,
                                       request->stream, request->offset, buffer, PEEK_BYTES_MAX);
    if (size >= 0)
        finish(peek, true, (struct bytes){buffer, size});
    else if (peek->may_forward && !files->blobs.closing)
        transfer_client_ask(files,
                            files->host.seat_link(files->context, &request->job, request->run),
                            request, on_reply, peek);
    else
        finish(peek, false, (struct bytes){0});
}

static void begin(struct files *files, struct frame request, bool may_forward, peek_done *done,
                  void *owner) {
    struct peek_request *peek = g_new(struct peek_request, 1);
    *peek = (struct peek_request){files, request, may_forward, done, owner, {0}};
    workers_defer(files->workers, &peek->start, start, peek);
}

void peek_for_peer(struct files *files, const struct frame *request, peek_done *done, void *owner) {
    struct frame relayed = *request;
    relayed.relayed = true;
    begin(files, relayed, !request->relayed, done, owner);
}

void files_peek(struct files *files, const struct id *job, uint32_t run, enum stream stream,
                uint64_t offset, peek_done *done, void *owner) {
    struct frame request = {.kind = FRAME_PEEK, .job = *job, .run = run, .stream = stream};
    request.offset = MIN(offset, BLOB_BYTES_MAX);
    begin(files, request, true, done, owner);
}
