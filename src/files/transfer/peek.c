#include "files/transfer/peek.h"

#include <event2/buffer.h>

struct peek_request {
    const struct files_environment *env;
    struct transfer_client *client;
    struct frame request;
    bool may_forward;
    peek_done *done;
    void *owner;
    struct deferred_call start;
};

static void finish_and_free(struct peek_request *peek, bool running, struct bytes bytes) {
    if (!peek->env->closed)
        peek->done(peek->owner, running, bytes);
    g_free(peek);
}

static void on_reply(void *owner, enum reply_status status, struct evbuffer *payload) {
    if (status != REPLY_OK) {
        finish_and_free(owner, false, (struct bytes){0});
        return;
    }
    size_t size = MIN(evbuffer_get_length(payload), (size_t)PEEK_BYTES_MAX);
    finish_and_free(owner, true, (struct bytes){evbuffer_pullup(payload, (ssize_t)size), size});
}

static void start(void *owner) {
    struct peek_request *peek = owner;
    const struct files_environment *env = peek->env;
    const struct frame *request = &peek->request;
    uint8_t buffer[PEEK_BYTES_MAX];
    ssize_t size = -1;
    if (env->runner.read_live)
        size = env->runner.read_live(env->runner_context, &request->job, request->run,
                                     request->stream, request->offset, buffer, PEEK_BYTES_MAX);
    if (size >= 0)
        finish_and_free(peek, true, (struct bytes){buffer, size});
    else if (peek->may_forward && !env->closing)
        transfer_client_ask(peek->client,
                            env->host.seat_link(env->host_context, &request->job, request->run),
                            request, on_reply, peek);
    else
        finish_and_free(peek, false, (struct bytes){0});
}

static void start_soon(struct peek_request request) {
    struct peek_request *peek = g_memdup2(&request, sizeof request);
    workers_defer(peek->env->workers, &peek->start, start, peek);
}

void peek_start(const struct files_environment *env, struct transfer_client *client,
                const struct frame *request, peek_done *done, void *owner) {
    start_soon((struct peek_request){env, client, *request, true, done, owner, {0}});
}

void peek_relay(const struct files_environment *env, struct transfer_client *client,
                const struct frame *request, peek_done *done, void *owner) {
    struct frame relayed = *request;
    relayed.relayed = true;
    start_soon((struct peek_request){env, client, relayed, !request->relayed, done, owner, {0}});
}
