#include "files/transfer/transfer_server.h"

#include "files/transfer/peek.h"
#include "files/transfer/upload_pacer.h"
#include "util/alarm.h"

#include <event2/buffer.h>

enum {
    /* How many large chunks are read from the disk before their link has room for them. */
    CHUNKS_AHEAD = 3,
    /* With this much read and not yet sent, each link gets one small part at a time. */
    BYTES_HELD_MAX = 16 << 20,
};
/* How often the requests that are held back are looked at. */
#define RETRY_US (20 * MILLISECOND_US)
/* How long their grants are relied on. An extra seat may have become a first one. */
#define GRANT_US (500 * MILLISECOND_US)
/* Well before the client takes the link to be stalled. */
#define COMING_US (20 * SECOND_US)
/* On a busy link, some message always awaits a commit. */
#define REFUSAL_DELAY_MAX_US (2 * SECOND_US)

struct transfer_server {
    struct transfer_server_parts parts;
    GHashTable *links; /* Of struct served_link, by link. */
    GQueue held;       /* The links with requests that are held back, served longest ago first. */
    struct upload_pacer pacer;
    struct alarm retry;
};

/* It exists while it has requests. */
struct served_link {
    struct transfer_server *server;
    link_id id;
    GQueue requests;
    size_t read_bytes; /* Of the replies that are being read or are ready. */
    bool closed, serving;
    bool is_first; /* It counts among the pacer's `first_links`. */
    GList in_held; /* Its data is NULL while it is not in that queue. */
    struct deferred_call resume;
};

enum served_state { SERVED_WAITING, SERVED_BUSY, SERVED_READY };

struct served_request {
    struct served_link *asker;
    GList in_link;
    struct frame request;
    int64_t arrived_us;
    enum served_state state;
    struct files_grant grant;
    int64_t granted_us; /* 0 until the grant has been asked for. */
    int64_t refused_us; /* When it was first found not to be allowed, or 0. */
    struct package_hold hold, bound_hold;
    struct list_hold list;
    size_t sent_bytes, part_bytes; /* Of its reply. */
    struct evbuffer *payload;
    enum reply_status status;
};

static void serve_link(void *owner);

static void resume_soon(struct served_link *asker) {
    if (!asker->serving)
        workers_defer(asker->server->parts.env->workers, &asker->resume, serve_link, asker);
}

static void make_ready(void *owner, enum reply_status status) {
    struct served_request *served = owner;
    served->status = status;
    served->state = SERVED_READY;
    resume_soon(served->asker);
}

static void free_request(struct served_request *served) {
    g_queue_unlink(&served->asker->requests, &served->in_link);
    served->asker->read_bytes -= served->part_bytes;
    package_hold_clear(&served->hold);
    package_hold_clear(&served->bound_hold);
    list_hold_clear(&served->list);
    evbuffer_free(served->payload);
    g_free(served);
}

/* Who may read what. */

static bool asks_for_blob(const struct frame *request) {
    return request->kind == FRAME_CHUNK || request->kind == FRAME_HASHES;
}

static bool access_covers(enum files_access access, const struct frame *request) {
    return access == FILES_ACCESS_RESULTS ||
           (access == FILES_ACCESS_INPUTS && request->kind != FRAME_PEEK) ||
           (access == FILES_ACCESS_BLOB && asks_for_blob(request));
}

static void on_package(void *owner, const GError *error) {
    struct served_request *served = owner;
    if (error) {
        make_ready(served, error->code == FILES_ERROR_INVALID ? REPLY_MISSING : REPLY_REFUSED);
        return;
    }
    served->state = SERVED_WAITING;
    resume_soon(served->asker);
}

/* `list` is as for package_hold_list. NULL if it has to be loaded first. The request is then busy
 * until it is. */
static const struct package *package_of(struct served_request *served, const struct blob *list) {
    struct package_cache *packages = served->asker->server->parts.packages;
    const struct files_grant *grant = &served->grant;
    const struct package *package =
        package_cache_find(packages, &(struct package_key){{grant->buyer, list->id}, list->size});
    if (package)
        return package;
    struct file_origin origin = {LINK_SELF, served->request.job, grant->buyer, false};
    served->state = SERVED_BUSY;
    struct package_hold *hold = list->size > 0 ? &served->bound_hold : &served->hold;
    package_hold_clear(hold);
    package_hold_list(hold, packages, &origin, list, on_package, served);
    return NULL;
}

/* The message that ends a seat may still await its commit. If the refusal overtook it, the seller
 * would take the failure for its own fault. */
static void refuse(struct served_request *served, int64_t now_us) {
    const struct files_environment *env = served->asker->server->parts.env;
    served->refused_us = served->refused_us ? served->refused_us : now_us;
    if (!env->host.awaits_commit(env->host_context, served->asker->id) ||
        now_us - served->refused_us > REFUSAL_DELAY_MAX_US)
        make_ready(served, REPLY_REFUSED);
}

/* Whether the request may be served now. */
static bool authorize(struct served_request *served, int64_t now_us) {
    const struct files_environment *env = served->asker->server->parts.env;
    const struct frame *request = &served->request;
    link_id link = served->asker->id;
    const struct id *blob = asks_for_blob(request) ? &request->blob.id : NULL;
    served->grant = env->host.grant(env->host_context, link, &request->job, blob);
    served->granted_us = now_us;
    bool allowed = access_covers(served->grant.access, request);
    if (allowed && frame_is_for_seat(request))
        allowed =
            env->host.has_run(env->host_context, link, &request->job, request->task, request->run);
    if (allowed && blob && served->grant.access == FILES_ACCESS_INPUTS) {
        const struct package *package =
            package_of(served, &(struct blob){served->grant.package, 0});
        if (!package)
            return false;
        allowed = package_names_blob(package, blob) ||
                  seat_lists_allow(served->asker->server->parts.lists, link, &request->job, blob) ||
                  env->host.added_file_size(env->host_context, &request->job, blob) > 0;
        if (!allowed && served->grant.bound.size > 0) {
            if (!(package = package_of(served, &served->grant.bound)))
                return false;
            allowed = package_names_blob(package, blob);
        }
    }
    if (!allowed)
        refuse(served, now_us);
    return allowed;
}

/* When it may be read. */

/* Hashes and small blobs cost too little to be worth holding an extra seat up for. */
static bool is_bulk(const struct frame *request) {
    return request->kind == FRAME_CHUNK && chunk_count(request->blob.size) > 1;
}

static struct upload_class class_of(const struct served_request *served) {
    return (struct upload_class){.limited = served->grant.access == FILES_ACCESS_BLOB,
                                 .spare_only =
                                     served->grant.spare_only && is_bulk(&served->request),
                                 .link = served->asker->id};
}

/* A keeper may grant seats while it is still collecting the job's inputs. */
static bool is_coming(const struct served_request *served) {
    const struct transfer_server_parts *parts = &served->asker->server->parts;
    struct blob_key key = {served->grant.buyer, served->request.blob.id};
    return served->grant.access != FILES_ACCESS_BLOB && awaited_blobs_has(parts->awaited, &key) &&
           !blob_reader_has_fetched(parts->reader, &key.buyer, &served->request);
}

static bool is_short_of_memory(const struct transfer_server *server) {
    return blob_reader_bytes_held(server->parts.reader) >= BYTES_HELD_MAX;
}

/* How much of a blob's reply may be read now, by the grant as it was last seen. */
static size_t allowed_bytes(const struct served_request *served, int64_t now_us) {
    const struct transfer_server *server = served->asker->server;
    size_t size = frame_reply_size(&served->request) - served->sent_bytes;
    if (is_coming(served))
        return 0;
    return upload_pacer_allows(&server->pacer, class_of(served),
                               is_short_of_memory(server) ? MIN(size, (size_t)PART_BYTES) : size,
                               server->parts.env->settings.upload_bytes_per_s, now_us);
}

static size_t queued_bytes(const struct served_link *asker) {
    const struct files_environment *env = asker->server->parts.env;
    return env->host.queued(env->host_context, asker->id);
}

static bool has_room_to_read(const struct served_request *served) {
    const struct served_link *asker = served->asker;
    size_t pending = asker->read_bytes + queued_bytes(asker);
    if (is_short_of_memory(asker->server))
        return pending < PART_BYTES;
    return pending <= FILES_QUEUE_BYTES ||
           pending < CHUNKS_AHEAD * frame_reply_size(&served->request);
}

static void set_first(struct served_link *asker, bool is_first) {
    asker->server->pacer.first_links += (int)is_first - (int)asker->is_first;
    asker->is_first = is_first;
}

static void set_held(struct served_link *asker, bool held) {
    struct transfer_server *server = asker->server;
    if (held && !alarm_is_set(&server->retry))
        alarm_set(&server->retry, RETRY_US);
    if (held == (asker->in_held.data != NULL))
        return;
    if (held)
        g_queue_push_tail_link(&server->held, &asker->in_held);
    else
        g_queue_unlink(&server->held, &asker->in_held);
    asker->in_held.data = held ? asker : NULL;
}

/* Serving. */

static void read_part(struct served_request *served, size_t size, int64_t now_us) {
    struct served_link *asker = served->asker;
    struct transfer_server *server = asker->server;
    struct upload_class class = class_of(served);
    if (class.limited || is_bulk(&served->request))
        upload_pacer_note_sent(&server->pacer, class, size,
                               server->parts.env->settings.upload_bytes_per_s, now_us);
    if (is_bulk(&served->request) && !class.spare_only)
        set_first(asker, true);
    set_held(asker, false); /* It has had its turn. */
    served->state = SERVED_BUSY;
    served->part_bytes = size;
    asker->read_bytes += size;
    blob_reader_read(server->parts.reader,
                     &(struct blob_read){served->grant.buyer, &served->request, served->sent_bytes,
                                         size, served->payload, make_ready, served});
}

static void on_peeked(void *owner, bool running, struct bytes bytes) {
    struct served_request *served = owner;
    if (bytes.size > 0)
        evbuffer_add(served->payload, bytes.data, bytes.size);
    make_ready(served, running ? REPLY_OK : REPLY_MISSING);
}

static void serve_head(struct served_request *served) {
    const struct package *package = package_of(served, &(struct blob){served->grant.package, 0});
    if (!package)
        return;
    struct bytes head = bytes_of(package->head);
    evbuffer_add(served->payload, head.data, head.size);
    make_ready(served, REPLY_OK);
}

static void on_list_built(void *owner) {
    struct served_request *served = owner;
    if (served->state == SERVED_WAITING)
        resume_soon(served->asker);
}

static void serve_list(struct served_request *served, int64_t now_us) {
    const struct frame *request = &served->request;
    struct seat_request seat = {served->asker->id,
                                request->run,
                                {request->job, served->grant.package, served->grant.buyer,
                                 request->task,
                                 request->kind == FRAME_LIST ? LIST_MADE : LIST_CHECKPOINT}};
    if (!served->list.list)
        list_hold(&served->list, served->asker->server->parts.lists, &seat, on_list_built, served);
    struct bytes reply = list_hold_reply(&served->list);
    if (reply.size > 0) {
        evbuffer_add(served->payload, reply.data, reply.size);
        make_ready(served, REPLY_OK);
    } else if (now_us - served->arrived_us > COMING_US) {
        make_ready(served, REPLY_LATER);
    }
}

/* A request that is still waiting afterwards is being held back. */
static void start(struct served_request *served, int64_t now_us) {
    const struct transfer_server_parts *parts = &served->asker->server->parts;
    const struct frame *request = &served->request;
    bool still_held = served->granted_us > 0 && now_us - served->granted_us < GRANT_US &&
                      asks_for_blob(request) && allowed_bytes(served, now_us) == 0;
    if (still_held || !authorize(served, now_us))
        return;
    if (request->kind == FRAME_HEAD) {
        serve_head(served);
    } else if (frame_is_for_seat(request)) {
        serve_list(served, now_us);
    } else if (request->kind == FRAME_PEEK) {
        served->state = SERVED_BUSY;
        peek_relay(parts->env, parts->client, request, on_peeked, served);
    } else if (allowed_bytes(served, now_us) > 0) {
        read_part(served, allowed_bytes(served, now_us), now_us);
    } else if (now_us - served->arrived_us > COMING_US && is_coming(served)) {
        make_ready(served, REPLY_LATER);
    }
}

/* Returns whether more of the reply is to come. */
static bool send_reply(struct served_request *served) {
    struct served_link *asker = served->asker;
    struct files_environment *env = asker->server->parts.env;
    bool ok = served->status == REPLY_OK;
    served->sent_bytes += served->part_bytes;
    bool is_part = ok && served->sent_bytes < frame_reply_size(&served->request);
    struct frame frame = {.kind = FRAME_REPLY,
                          .number = served->request.number,
                          .status = is_part ? REPLY_PART : served->status};
    env->counters.requests_refused += served->status == REPLY_REFUSED;
    if (!frame_send(env, asker->id, frame, ok ? served->payload : NULL))
        return false;
    if (ok && served->request.kind == FRAME_CHUNK) {
        env->counters.bytes_sent += served->part_bytes;
        env->counters.bytes_given += class_of(served).limited ? served->part_bytes : 0;
    }
    asker->read_bytes -= served->part_bytes;
    served->part_bytes = 0;
    served->state = SERVED_WAITING;
    return is_part;
}

/* Takes the request as far as it can go now, which may free it. True if it is being held back. */
static bool advance(struct served_request *served, int64_t now_us) {
    const struct served_link *asker = served->asker;
    while (!asker->closed) {
        if (served->state == SERVED_WAITING && has_room_to_read(served)) {
            start(served, now_us);
            if (served->state == SERVED_WAITING)
                return true;
        }
        if (served->state != SERVED_READY || queued_bytes(asker) > FILES_QUEUE_BYTES)
            return false;
        if (!send_reply(served))
            break;
    }
    if (served->state != SERVED_BUSY)
        free_request(served);
    return false;
}

/* Returns how many are being held back. */
static unsigned advance_all(struct served_link *asker) {
    int64_t now_us = g_get_monotonic_time();
    for (;;) {
        size_t read_bytes = asker->read_bytes;
        unsigned held = 0;
        for (GList *node = asker->requests.head, *next; node; node = next) {
            next = node->next;
            held += advance(node->data, now_us);
        }
        /* Sending a later reply may have made room for an earlier request. */
        if (asker->read_bytes >= read_bytes)
            return held;
    }
}

static void serve_link(void *owner) {
    struct served_link *asker = owner;
    struct transfer_server *server = asker->server;
    asker->serving = true;
    unsigned held = advance_all(asker);
    asker->serving = false;
    set_held(asker, held > 0);
    if (held == asker->requests.length)
        set_first(asker, false);
    if (asker->requests.head)
        return;
    workers_cancel(server->parts.env->workers, &asker->resume);
    g_hash_table_remove(server->links, &asker->id);
    g_free(asker);
}

static void retry_held(void *owner) {
    const struct transfer_server *server = owner;
    for (GList *node = server->held.head; node; node = node->next)
        resume_soon(node->data);
}

struct transfer_server *transfer_server_new(const struct transfer_server_parts *parts) {
    struct transfer_server *server = g_new(struct transfer_server, 1);
    *server = (struct transfer_server){.parts = *parts,
                                       .links = g_hash_table_new(g_int64_hash, g_int64_equal)};
    alarm_init(&server->retry, parts->env->base, retry_held, server);
    awaited_blobs_watch(parts->awaited, retry_held, server);
    return server;
}

void transfer_server_free(struct transfer_server *server) {
    g_assert(g_hash_table_size(server->links) == 0 && server->pacer.first_links == 0);
    awaited_blobs_watch(server->parts.awaited, NULL, NULL);
    alarm_clear(&server->retry);
    g_hash_table_unref(server->links);
    g_free(server);
}

void transfer_server_on_limit_changed(struct transfer_server *server) {
    server->pacer.limited_until_us = 0;
}

bool transfer_server_on_request(struct transfer_server *server, link_id link,
                                const struct frame *request) {
    struct served_link *asker = g_hash_table_lookup(server->links, &link);
    if (!asker) {
        asker = g_new(struct served_link, 1);
        *asker = (struct served_link){.server = server, .id = link};
        g_hash_table_insert(server->links, &asker->id, asker);
    }
    if (asker->closed || asker->requests.length >= REQUESTS_MAX)
        return false;
    struct served_request *served = g_new(struct served_request, 1);
    *served = (struct served_request){.asker = asker,
                                      .in_link = {.data = served},
                                      .request = *request,
                                      .arrived_us = g_get_monotonic_time(),
                                      .payload = evbuffer_new()};
    g_queue_push_tail_link(&asker->requests, &served->in_link);
    resume_soon(asker);
    return true;
}

void transfer_server_on_drained(struct transfer_server *server, link_id link) {
    struct served_link *asker = g_hash_table_lookup(server->links, &link);
    if (asker)
        resume_soon(asker);
}

void transfer_server_on_closed(struct transfer_server *server, link_id link) {
    struct served_link *asker = g_hash_table_lookup(server->links, &link);
    if (!asker)
        return;
    asker->closed = true;
    resume_soon(asker);
}

void transfer_server_close_links(struct transfer_server *server) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, server->links);
    for (void *link; g_hash_table_iter_next(&iterator, &link, NULL);)
        transfer_server_on_closed(server, *(link_id *)link);
}
