#include "files/transfer/transfer_server.h"

#include "files/store/disk.h"
#include "files/transfer/peek.h"

#include <event2/buffer.h>

/* How many replies may be read from the disk before their link has room for them: on one link, and
 * on all. */
enum { LINK_AHEAD_MAX = 4, ALL_AHEAD_MAX = 32 };

struct transfer_server {
    struct files_environment *env;
    struct blobs *blobs;
    struct package_cache *packages;
    struct transfer_client *client; /* For relaying peeks. */
    GHashTable *links;              /* Of struct served_link, by link. */
    unsigned ordered;               /* On all links. */
};

struct served_link {
    struct transfer_server *server;
    link_id id;
    GQueue waiting;
    GQueue ordered; /* The heads and ranges being served, which are answered in order. */
    unsigned open;  /* Those, and the peeks being served. */
    bool closed;
    struct deferred_call resume;
};

struct served_request {
    struct served_link *asker;
    struct frame request;
    struct blob_key key;
    struct package_hold hold;
    struct evbuffer *payload;
    enum reply_status status;
    bool ready;
};

static void serve_waiting(void *owner);

struct transfer_server *transfer_server_new(struct files_environment *env, struct blobs *blobs,
                                            struct package_cache *packages,
                                            struct transfer_client *client) {
    struct transfer_server *server = g_new(struct transfer_server, 1);
    *server = (struct transfer_server){
        env, blobs, packages, client, g_hash_table_new(g_int64_hash, g_int64_equal), 0};
    return server;
}

void transfer_server_free(struct transfer_server *server) {
    g_assert(g_hash_table_size(server->links) == 0 && server->ordered == 0);
    g_hash_table_unref(server->links);
    g_free(server);
}

static void free_request(void *owner) {
    struct served_request *served = owner;
    package_hold_clear(&served->hold);
    evbuffer_free(served->payload);
    g_free(served);
}

static void send_reply_and_free(struct served_request *served) {
    struct served_link *asker = served->asker;
    struct transfer_server *server = asker->server;
    enum reply_status status = served->status;
    struct frame frame = {.kind = FRAME_REPLY, .number = served->request.number, .status = status};
    server->env->counters.requests_refused += status == REPLY_REFUSED;
    if (!asker->closed &&
        frame_send(server->env, asker->id, frame, status == REPLY_OK ? served->payload : NULL) &&
        status == REPLY_OK && served->request.kind == FRAME_RANGE)
        server->env->counters.bytes_sent += served->request.size;
    g_assert(asker->open > 0);
    asker->open--;
    free_request(served);
}

static void reply(struct served_request *served, enum reply_status status) {
    struct served_link *asker = served->asker;
    served->status = status;
    served->ready = true;
    if (served->request.kind == FRAME_PEEK)
        send_reply_and_free(served);
    workers_defer(asker->server->env->workers, &asker->resume, serve_waiting, asker);
}

static void free_range(const void *data, size_t size, void *unused) {
    (void)size, (void)unused;
    g_free((void *)data);
}

static void read_range(void *owner) {
    struct served_request *served = owner;
    g_autoptr(GError) error = NULL;
    struct blobs *blobs = served->asker->server->blobs;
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
    workers_run(served->asker->server->env->workers, WORK_QUICK, read_range, on_range_read, served);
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
    struct served_link *asker = served->asker;
    struct transfer_server *server = asker->server;
    const struct frame *request = &served->request;
    struct files_grant grant =
        server->env->host.grant(server->env->host_context, asker->id, &request->job);
    served->key = (struct blob_key){grant.buyer, request->blob};
    asker->open++;
    if (request->kind != FRAME_PEEK) {
        g_queue_push_tail(&asker->ordered, served);
        server->ordered++;
    }
    if (grant.access < (request->kind == FRAME_PEEK ? FILES_ACCESS_RESULTS : FILES_ACCESS_INPUTS))
        reply(served, REPLY_REFUSED);
    else if (request->kind == FRAME_PEEK)
        peek_relay(server->env, server->client, request, on_peeked, served);
    else if (request->kind == FRAME_RANGE && grant.access == FILES_ACCESS_RESULTS)
        serve_range(served);
    else
        package_hold(&served->hold, server->packages,
                     &(struct file_origin){LINK_SELF, request->job, grant.buyer}, &grant.package,
                     on_package, served);
}

static bool has_room(const struct served_link *asker) {
    const struct transfer_server *server = asker->server;
    return asker->closed ||
           server->env->host.queued(server->env->host_context, asker->id) <= FILES_QUEUE_BYTES;
}

static bool may_serve(const struct served_link *asker, const struct served_request *served) {
    if (served->request.kind == FRAME_RANGE && asker->ordered.length < LINK_AHEAD_MAX &&
        asker->server->ordered < ALL_AHEAD_MAX)
        return true;
    return !asker->ordered.head && has_room(asker);
}

static void serve_waiting(void *owner) {
    struct served_link *asker = owner;
    struct transfer_server *server = asker->server;
    for (const struct served_request *first;
         (first = g_queue_peek_head(&asker->ordered)) && first->ready && has_room(asker);) {
        server->ordered--;
        send_reply_and_free(g_queue_pop_head(&asker->ordered));
    }
    while (asker->waiting.head && may_serve(asker, asker->waiting.head->data))
        serve(g_queue_pop_head(&asker->waiting));
    if (asker->open > 0 || asker->waiting.head)
        return;
    workers_cancel(server->env->workers, &asker->resume);
    g_hash_table_remove(server->links, &asker->id);
    g_free(asker);
}

bool transfer_server_on_request(struct transfer_server *server, link_id link,
                                const struct frame *request) {
    struct served_link *asker = g_hash_table_lookup(server->links, &link);
    if (!asker) {
        asker = g_new(struct served_link, 1);
        *asker = (struct served_link){.server = server, .id = link};
        g_hash_table_insert(server->links, &asker->id, asker);
    }
    if (asker->closed || asker->open + asker->waiting.length >= REQUESTS_MAX)
        return false;
    struct served_request *served = g_new(struct served_request, 1);
    *served =
        (struct served_request){.asker = asker, .request = *request, .payload = evbuffer_new()};
    g_queue_push_tail(&asker->waiting, served);
    workers_defer(server->env->workers, &asker->resume, serve_waiting, asker);
    return true;
}

void transfer_server_on_drained(struct transfer_server *server, link_id link) {
    struct served_link *asker = g_hash_table_lookup(server->links, &link);
    if (asker)
        workers_defer(server->env->workers, &asker->resume, serve_waiting, asker);
}

void transfer_server_on_closed(struct transfer_server *server, link_id link) {
    struct served_link *asker = g_hash_table_lookup(server->links, &link);
    if (!asker)
        return;
    asker->closed = true;
    g_queue_clear_full(&asker->waiting, free_request);
    workers_defer(server->env->workers, &asker->resume, serve_waiting, asker);
}

void transfer_server_close_links(struct transfer_server *server) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, server->links);
    for (void *link; g_hash_table_iter_next(&iterator, &link, NULL);)
        transfer_server_on_closed(server, *(link_id *)link);
}
