#include "files/desk.h"

#include "files/channel.h"
#include "files/disk.h"
#include "files/packages.h"
#include "files/peek.h"

#include <event2/buffer.h>

struct desk {
    struct files *files;
    link_id link;
    GQueue waiting;
    unsigned open; /* Requests being served. */
    bool blocked;  /* One of them must be answered before the next starts. */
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
};

static void serve_waiting(void *owner);

static void free_service(void *owner) {
    struct service *service = owner;
    package_hold_clear(&service->hold);
    evbuffer_free(service->payload);
    g_free(service);
}

static void reply(struct service *service, enum reply_status status) {
    struct desk *desk = service->desk;
    struct files *files = desk->files;
    struct frame frame = {.kind = FRAME_REPLY, .number = service->request.number, .status = status};
    files->counters.requests_refused += status == REPLY_REFUSED;
    if (status == REPLY_OK && service->request.kind == FRAME_RANGE)
        files->counters.bytes_sent += service->request.size;
    if (!desk->closed)
        channel_send(files, desk->link, frame, status == REPLY_OK ? service->payload : NULL);
    desk->open--;
    desk->blocked &= service->request.kind == FRAME_PEEK;
    free_service(service);
    workers_defer(files->workers, &desk->resume, serve_waiting, desk);
}

static void free_range(const void *data, size_t size, void *unused) {
    (void)size, (void)unused;
    g_free((void *)data);
}

static void read_range(void *owner) {
    struct service *service = owner;
    g_autoptr(GError) error = NULL;
    CLOSING int file = blobs_open(&service->desk->files->blobs, &service->key, &error);
    if (file < 0) {
        service->status = error->code == FILES_ERROR_INVALID ? REPLY_MISSING : REPLY_REFUSED;
        return;
    }
    size_t size = service->request.size;
    void *range = g_malloc(size);
    evbuffer_add_reference(service->payload, range, size, free_range, NULL);
    bool whole = disk_read(file, range, size, service->request.offset) == (ssize_t)size;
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
    desk->blocked = request->kind != FRAME_PEEK;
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

static void serve_waiting(void *owner) {
    struct desk *desk = owner;
    struct files *files = desk->files;
    while (desk->waiting.head && !desk->blocked && !desk->closed &&
           files->host.queued(files->context, desk->link) <= FILES_QUEUE_BYTES)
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
