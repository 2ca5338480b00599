#include "files/list_fetch.h"

#include "files/parts.h"

#include <event2/buffer.h>

struct list_fetch {
    struct files *files;
    struct seat_request request;
    list_fetched *done;
    void *owner;
    bool is_asking;
    struct list_hold hold;
    struct data_ref ref;
    struct retrieval *retrieval;
    GBytes *list;
};

static void load(void *owner, const GError *error) {
    struct list_fetch *fetch = owner;
    g_autoptr(GError) unread = NULL;
    if (!error)
        fetch->list =
            data_ref_load(&fetch->files->blobs, &fetch->request.order.buyer, &fetch->ref, &unread);
    fetch->done(fetch->owner, fetch->list, error ? error : unread);
}

static void take_reply(struct list_fetch *fetch, struct bytes reply) {
    const struct seat_request *request = &fetch->request;
    g_autoptr(GError) error = NULL;
    if (!list_reply_read(reply, &fetch->ref, &error) || !fetch->ref.stored) {
        load(fetch, error);
        return;
    }
    struct file_origin origin = {request->link, request->order.job, request->order.buyer, false};
    fetch->retrieval = retrieval_new(fetch->files->retriever, &origin, false);
    retrieval_add_temporary(fetch->retrieval, &fetch->ref.blob, true);
    retrieval_start(fetch->retrieval, load, fetch);
}

static void on_built(void *owner) {
    struct list_fetch *fetch = owner;
    take_reply(fetch, list_hold_reply(&fetch->hold));
}

static void ask(struct list_fetch *fetch);

static void on_reply(void *owner, enum reply_status status, struct evbuffer *payload) {
    struct list_fetch *fetch = owner;
    g_autoptr(GError) error = NULL;
    fetch->is_asking = false;
    if (status == REPLY_OK) {
        take_reply(fetch,
                   (struct bytes){evbuffer_pullup(payload, -1), evbuffer_get_length(payload)});
    } else if (status == REPLY_LATER) {
        ask(fetch);
    } else {
        reply_fail(status, "the list of the task's inputs", &error);
        load(fetch, error);
    }
}

static void ask(struct list_fetch *fetch) {
    const struct seat_request *request = &fetch->request;
    struct frame frame = {.kind = request->order.kind == LIST_CHECKPOINT ? FRAME_CHECKPOINT
                                                                         : FRAME_LIST,
                          .job = request->order.job,
                          .task = request->order.task,
                          .run = request->run};
    fetch->is_asking = true;
    transfer_client_ask(fetch->files->client, request->link, &frame, on_reply, fetch);
}

struct list_fetch *list_fetch_start(struct files *files, const struct seat_request *request,
                                    list_fetched *done, void *owner) {
    struct list_fetch *fetch = g_new(struct list_fetch, 1);
    *fetch = (struct list_fetch){.files = files, .request = *request, .done = done, .owner = owner};
    if (request->link == LINK_SELF)
        list_hold(&fetch->hold, files->lists, request, on_built, fetch);
    else
        ask(fetch);
    return fetch;
}

void list_fetch_free(struct list_fetch *fetch) {
    if (!fetch)
        return;
    if (fetch->is_asking)
        transfer_client_forget(fetch->files->client, fetch->request.link, fetch);
    g_bytes_unref(fetch->list);
    retrieval_free(fetch->retrieval);
    list_hold_clear(&fetch->hold);
    g_free(fetch);
}
