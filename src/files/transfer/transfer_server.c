#include "files/transfer/transfer_server.h"

#include "files/store/disk.h"
#include "files/transfer/package_cache.h"
#include "files/transfer/peek.h"
#include "files/transfer/transfer_client.h"

#include <event2/buffer.h>

/* Answers made ready before their link has room, so that it need not wait for the disk: on one
 * link, and on all. */
enum { LINK_AHEAD_MAX = 4, ALL_AHEAD_MAX = 32 };

struct served_link {
    struct files *files;
    link_id link;
    GQueue waiting;
    GQueue ordered; /* The heads and ranges being served, which are answered in order. */
    unsigned open;  /* Those, and the peeks being served. */
    bool closed;
    struct deferred_call resume;
};

struct served_request {
    struct served_link *desk;
    struct frame request;
    struct blob_key key;
    struct package_hold hold;
    struct evbuffer *payload;
    enum reply_status status;
    bool ready;
};

static void serve_waiting(void *owner);

static void free_request(void *owner) {
    struct served_request *served = owner;
    package_hold_clear(&served->hold);
    evbuffer_free(served->payload);
    g_free(served);
}

static void send_reply(struct served_request *served) {
    struct served_link *desk = served->desk;
    struct files *files = desk->files;
    enum reply_status status = served->status;
    struct frame frame = {.kind = FRAME_REPLY, .number = served->request.number, .status = status};
    files->counters.requests_refused += status == REPLY_REFUSED;
    if (!desk->closed &&
        frame_send(files, desk->link, frame, status == REPLY_OK ? served->payload : NULL) &&
        status == REPLY_OK && served->request.kind == FRAME_RANGE)
        files->counters.bytes_sent += served->request.size;
    desk->open--;
    free_request(served);
}

static void reply(struct served_request *served, enum reply_status status) {
    struct served_link *desk = served->desk;
    served->status = status;
    served->ready = true;
    if (served->request.kind == FRAME_PEEK)
        send_reply(served);
    workers_defer(desk->files->workers, &desk->resume, serve_waiting, desk);
}

static void free_range(const void *data, size_t size, void *unused) {
    (void)size, (void)unused;
    g_free((void *)data);
}

static void read_range(void *owner) {
    struct served_request *served = owner;
    g_autoptr(GError) error = NULL;
    struct blobs *blobs = &served->desk->files->blobs;
    CLOSING int file = blobs_open(blobs, &served->key, &error);
    if (file < 0) {
        served->status = error->code == FILES_ERROR_INVALID ? REPLY_MISSING : REPLY_REFUSED;
        return;
    }
    size_t size = served->request.size;
    void *range = bulk_buffer(size);
    evbuffer_add_reference(served->payload, range, size, free_range, NULL);
    struct stat status = {0};
    fstat(file, &status);
    struct disk_gauge *gauge = gauge_for(&blobs->gauge, status.st_size);
    bool whole = bulk_read(gauge, file, range, size, served->request.offset) == (ssize_t)size;
    served->status = whole ? REPLY_OK : REPLY_MISSING;
}

static void on_range_read(void *owner) {
    struct served_request *served = owner;
    reply(served, served->status);
}

static void serve_range(struct served_request *served) {
    workers_run(served->desk->files->workers, WORK_QUICK, read_range, on_range_read, served);
}

static void on_package(void *owner, const GError *error) {
    struct served_request *served = owner;
    const struct package *package = served->hold.package;
    if (error) {
        reply(served, error->code == FILES_ERROR_INVALID ? REPLY_MISSING : REPLY_REFUSED);
    } else if (served->request.kind == FRAME_HEAD) {
        struct bytes head = bytes_of(package->head);
        evbuffer_add(served->payload, head.data, head.size);
        reply(served, REPLY_OK);
    } else if (package_names_blob(package, &served->request.blob)) {
        serve_range(served);
    } else {
        reply(served, REPLY_REFUSED);
    }
}

static void on_peeked(void *owner, bool running, struct bytes bytes) {
    struct served_request *served = owner;
    if (bytes.size > 0)
        evbuffer_add(served->payload, bytes.data, bytes.size);
    reply(served, running ? REPLY_OK : REPLY_MISSING);
}

static void serve(struct served_request *served) {
    struct served_link *desk = served->desk;
    struct files *files = desk->files;
    const struct frame *request = &served->request;
    struct files_grant grant = files->host.grant(files->context, desk->link, &request->job);
    served->key = (struct blob_key){grant.buyer, request->blob};
    desk->open++;
    if (request->kind != FRAME_PEEK) {
        g_queue_push_tail(&desk->ordered, served);
        files->answers_in_turn++;
    }
    if (grant.access < (request->kind == FRAME_PEEK ? FILES_ACCESS_RESULTS : FILES_ACCESS_INPUTS))
        reply(served, REPLY_REFUSED);
    else if (request->kind == FRAME_PEEK)
        peek_for_peer(files, request, on_peeked, served);
    else if (request->kind == FRAME_RANGE && grant.access == FILES_ACCESS_RESULTS)
        serve_range(served);
    else
        package_hold(&served->hold, files,
                     &(struct file_origin){LINK_SELF, request->job, grant.buyer}, &grant.package,
                     on_package, served);
}

static bool has_room(const struct served_link *desk) {
    const struct files *files = desk->files;
    return desk->closed || files->host.queued(files->context, desk->link) <= FILES_QUEUE_BYTES;
}

static bool may_serve(const struct served_link *desk, const struct served_request *served) {
    if (served->request.kind == FRAME_RANGE && desk->ordered.length < LINK_AHEAD_MAX &&
        desk->files->answers_in_turn < ALL_AHEAD_MAX)
        return true;
    return !desk->ordered.head && has_room(desk);
}

static void serve_waiting(void *owner) {
    struct served_link *desk = owner;
    struct files *files = desk->files;
    for (const struct served_request *first;
         (first = g_queue_peek_head(&desk->ordered)) && first->ready && has_room(desk);) {
        files->answers_in_turn--;
        send_reply(g_queue_pop_head(&desk->ordered));
    }
    while (desk->waiting.head && may_serve(desk, desk->waiting.head->data))
        serve(g_queue_pop_head(&desk->waiting));
    if (desk->open > 0 || desk->waiting.head)
        return;
    workers_cancel(files->workers, &desk->resume);
    g_hash_table_remove(files->desks, &desk->link);
    g_free(desk);
}

bool transfer_server_on_request(struct files *files, link_id link, const struct frame *request) {
    struct served_link *desk = g_hash_table_lookup(files->desks, &link);
    if (!desk) {
        desk = g_new(struct served_link, 1);
        *desk = (struct served_link){.files = files, .link = link};
        g_hash_table_insert(files->desks, &desk->link, desk);
    }
    if (desk->closed || desk->open + desk->waiting.length >= REQUESTS_MAX)
        return false;
    struct served_request *served = g_new(struct served_request, 1);
    *served = (struct served_request){.desk = desk, .request = *request, .payload = evbuffer_new()};
    g_queue_push_tail(&desk->waiting, served);
    workers_defer(files->workers, &desk->resume, serve_waiting, desk);
    return true;
}

void transfer_server_on_drained(struct files *files, link_id link) {
    struct served_link *desk = g_hash_table_lookup(files->desks, &link);
    if (desk)
        workers_defer(files->workers, &desk->resume, serve_waiting, desk);
}

void transfer_server_on_closed(struct files *files, link_id link) {
    struct served_link *desk = g_hash_table_lookup(files->desks, &link);
    if (!desk)
        return;
    desk->closed = true;
    g_queue_clear_full(&desk->waiting, free_request);
    workers_defer(files->workers, &desk->resume, serve_waiting, desk);
}
