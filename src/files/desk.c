#include "files/desk.h"

#include "files/channel.h"
#include "files/disk.h"
#include "files/packages.h"
#include "files/peek.h"

#include <event2/buffer.h>

/* Answers made ready before their link has room, so that it need not wait for the disk: on one
 * link, and on all. */
enum { DESK_AHEAD_MAX = 4, ALL_AHEAD_MAX = 32 };

struct desk {
    struct files *files;
    link_id link;
    GQueue waiting;
    GQueue in_turn; /* The heads and ranges being served, which are answered in order. */
    unsigned open;  /* Those, and the peeks being served. */
    bool closed;
    struct later resume;
};

struct service {
    struct desk *desk;
    struct frame request;
    struct blob_key key;
    struct package_hold hold;
    struct evbuffer *payload;
    enum reply_status status;
    bool ready;
};

static void serve_waiting(void *owner);

static void free_service(void *owner) {
    struct service *service = owner;
    package_hold_clear(&service->hold);
    evbuffer_free(service->payload);
    g_free(service);
}

static void send_reply(struct service *service) {
    struct desk *desk = service->desk;
    struct files *files = desk->files;
    enum reply_status status = service->status;
    struct frame frame = {.kind = FRAME_REPLY, .number = service->request.number, .status = status};
    files->counters.requests_refused += status == REPLY_REFUSED;
    if (!desk->closed &&
        channel_send(files, desk->link, frame, status == REPLY_OK ? service->payload : NULL) &&
        status == REPLY_OK && service->request.kind == FRAME_RANGE)
        files->counters.bytes_sent += service->request.size;
    desk->open--;
    free_service(service);
}

static void reply(struct service *service, enum reply_status status) {
    struct desk *desk = service->desk;
    service->status = status;
    service->ready = true;
    if (service->request.kind == FRAME_PEEK)
        send_reply(service);
    workers_defer(desk->files->workers, &desk->resume, serve_waiting, desk);
}

static void free_range(const void *data, size_t size, void *unused) {
    (void)size, (void)unused;
    g_free((void *)data);
}

static void read_range(void *owner) {
    struct service *service = owner;
    g_autoptr(GError) error = NULL;
    struct blobs *blobs = &service->desk->files->blobs;
    CLOSING int file = blobs_open(blobs, &service->key, &error);
    if (file < 0) {
        service->status = error->code == FILES_ERROR_INVALID ? REPLY_MISSING : REPLY_REFUSED;
        return;
    }
    size_t size = service->request.size;
    void *range = bulk_buffer(size);
    evbuffer_add_reference(service->payload, range, size, free_range, NULL);
    struct stat status = {0};
    fstat(file, &status);
    struct gauge *gauge = gauge_for(&blobs->gauge, status.st_size);
    bool whole = bulk_read(gauge, file, range, size, service->request.offset) == (ssize_t)size;
    service->status = whole ? REPLY_OK : REPLY_MISSING;
}

static void on_range_read(void *owner) {
    struct service *service = owner;
    reply(service, service->status);
}

static void serve_range(struct service *service) {
    workers_run(service->desk->files->workers, PACE_QUICK, read_range, on_range_read, service);
}

static void on_package(void *owner, const GError *error) {
    struct service *service = owner;
    const struct package *package = service->hold.package;
    if (error) {
        reply(service, error->code == FILES_ERROR_INVALID ? REPLY_MISSING : REPLY_REFUSED);
    } else if (service->request.kind == FRAME_HEAD) {
        struct bytes head = bytes_of(package->head);
        evbuffer_add(service->payload, head.data, head.size);
        reply(service, REPLY_OK);
    } else if (package_names_blob(package, &service->request.blob)) {
        serve_range(service);
    } else {
        reply(service, REPLY_REFUSED);
    }
}

static void on_peeked(void *owner, bool running, struct bytes bytes) {
    struct service *service = owner;
    if (bytes.size > 0)
        evbuffer_add(service->payload, bytes.data, bytes.size);
    reply(service, running ? REPLY_OK : REPLY_MISSING);
}

static void serve(struct service *service) {
    struct desk *desk = service->desk;
    struct files *files = desk->files;
    const struct frame *request = &service->request;
    struct files_grant grant = files->host.grant(files->context, desk->link, &request->job);
    service->key = (struct blob_key){grant.buyer, request->blob};
    desk->open++;
    if (request->kind != FRAME_PEEK) {
        g_queue_push_tail(&desk->in_turn, service);
        files->answers_in_turn++;
    }
    if (grant.access < (request->kind == FRAME_PEEK ? FILES_ACCESS_RESULTS : FILES_ACCESS_INPUTS))
        reply(service, REPLY_REFUSED);
    else if (request->kind == FRAME_PEEK)
        peek_for_peer(files, request, on_peeked, service);
    else if (request->kind == FRAME_RANGE && grant.access == FILES_ACCESS_RESULTS)
        serve_range(service);
    else
        package_hold(&service->hold, files, &(struct origin){LINK_SELF, request->job, grant.buyer},
                     &grant.package, on_package, service);
}

static bool has_room(const struct desk *desk) {
    const struct files *files = desk->files;
    return desk->closed || files->host.queued(files->context, desk->link) <= FILES_QUEUE_BYTES;
}

static bool may_serve(const struct desk *desk, const struct service *service) {
    if (service->request.kind == FRAME_RANGE && desk->in_turn.length < DESK_AHEAD_MAX &&
        desk->files->answers_in_turn < ALL_AHEAD_MAX)
        return true;
    return !desk->in_turn.head && has_room(desk);
}

static void serve_waiting(void *owner) {
    struct desk *desk = owner;
    struct files *files = desk->files;
    for (const struct service *first;
         (first = g_queue_peek_head(&desk->in_turn)) && first->ready && has_room(desk);) {
        files->answers_in_turn--;
        send_reply(g_queue_pop_head(&desk->in_turn));
    }
    while (desk->waiting.head && may_serve(desk, desk->waiting.head->data))
        serve(g_queue_pop_head(&desk->waiting));
    if (desk->open > 0 || desk->waiting.head)
        return;
    workers_cancel(files->workers, &desk->resume);
    g_hash_table_remove(files->desks, &desk->link);
    g_free(desk);
}

bool desk_on_request(struct files *files, link_id link, const struct frame *request) {
    struct desk *desk = g_hash_table_lookup(files->desks, &link);
    if (!desk) {
        desk = g_new(struct desk, 1);
        *desk = (struct desk){.files = files, .link = link};
        g_hash_table_insert(files->desks, &desk->link, desk);
    }
    if (desk->closed || desk->open + desk->waiting.length >= REQUESTS_MAX)
        return false;
    struct service *service = g_new(struct service, 1);
    *service = (struct service){.desk = desk, .request = *request, .payload = evbuffer_new()};
    g_queue_push_tail(&desk->waiting, service);
    workers_defer(files->workers, &desk->resume, serve_waiting, desk);
    return true;
}

void desk_on_drained(struct files *files, link_id link) {
    struct desk *desk = g_hash_table_lookup(files->desks, &link);
    if (desk)
        workers_defer(files->workers, &desk->resume, serve_waiting, desk);
}

void desk_on_closed(struct files *files, link_id link) {
    struct desk *desk = g_hash_table_lookup(files->desks, &link);
    if (!desk)
        return;
    desk->closed = true;
    g_queue_clear_full(&desk->waiting, free_service);
    workers_defer(files->workers, &desk->resume, serve_waiting, desk);
}
