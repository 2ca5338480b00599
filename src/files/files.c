#include "files/files.h"

#include "files/store/cache.h"
#include "files/store/quota.h"
#include "files/store/room.h"
#include "files/sweep.h"
#include "files/transfer/package_cache.h"
#include "files/transfer/transfer_client.h"
#include "files/transfer/transfer_server.h"

#include <event2/buffer.h>
#include <openssl/rand.h>

#define GIB (UINT64_C(1) << 30)

struct files_settings files_default_settings(void) {
    return (struct files_settings){
        .cache_bytes = 10 * GIB,
        .keep_bytes = 20 * GIB,
        .result_bytes = 100 * GIB,
    };
}

static void copy_settings(struct files *files, const struct files_settings *settings) {
    char **old = (char **)files->settings.url_allowed;
    files->settings = *settings;
    files->settings.url_allowed = (const char *const *)g_strdupv((char **)settings->url_allowed);
    g_strfreev(old);
}

struct files *files_new(struct event_base *base, const char *folder, const struct public_key *self,
                        const struct files_settings *settings, const struct files_host *host,
                        void *context, GError **error) {
    struct files *files = g_new(struct files, 1);
    *files = (struct files){.base = base, .host = *host, .context = context};
    if (!blobs_init(&files->blobs, folder, self, error) ||
        !(files->workers = workers_new(base, error))) {
        blobs_close(&files->blobs);
        g_free(files);
        return NULL;
    }
    copy_settings(files, settings);
    RAND_bytes(files->secret.bytes, sizeof files->secret);
    g_mutex_init(&files->sweeping);
    files->channels = g_hash_table_new(g_int64_hash, g_int64_equal);
    files->desks = g_hash_table_new(g_int64_hash, g_int64_equal);
    files->lanes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    files->promised = quota_new();
    files->cache = cache_new(files);
    files->packages = package_cache_new(files);
    sweep_count(files);
    return files;
}

static void close_links(struct files *files, GHashTable *by_link) {
    GHashTableIter iterator;
    void *link;
    g_hash_table_iter_init(&iterator, by_link);
    while (g_hash_table_iter_next(&iterator, &link, NULL))
        files_on_link_closed(files, *(link_id *)link);
}

void files_shut_down(struct files *files) {
    files->blobs.closing = true;
    do {
        close_links(files, files->channels);
        close_links(files, files->desks);
    } while (workers_drain(files->workers));
    files->quiet = true;
}

void files_free(struct files *files) {
    if (!files)
        return;
    files->quiet = true;
    while (files->judgings.head)
        judging_finish(files->judgings.head->data, VERDICT_UNAVAILABLE);
    files_shut_down(files);
    package_cache_free(files->packages);
    cache_free(files->cache);
    g_hash_table_unref(files->channels);
    g_hash_table_unref(files->desks);
    g_hash_table_unref(files->lanes);
    quota_free(files->promised);
    workers_free(files->workers);
    blobs_close(&files->blobs);
    g_mutex_clear(&files->sweeping);
    g_strfreev((char **)files->settings.url_allowed);
    g_free(files);
}

void files_configure(struct files *files, const struct files_settings *settings) {
    copy_settings(files, settings);
    cache_trim_soon(files->cache);
}

void files_set_runner(struct files *files, const struct files_runner *runner, void *context) {
    files->runner = runner ? *runner : (struct files_runner){0};
    files->runner_context = context;
}

uint64_t files_disk_bytes(const struct files *files) {
    return blobs_disk(&files->blobs).free_bytes + cache_idle_bytes(files->cache);
}

uint64_t files_make_room(struct files *files, uint64_t bytes) {
    uint64_t lacking = cache_make_room(files->cache, bytes);
    if (lacking > 0)
        room_note_lack(files);
    return lacking;
}

void files_work(struct files *files, void (*work)(void *owner), void (*done)(void *owner),
                void *owner) {
    if (!files->quiet)
        workers_run(files->workers, WORK_LONG, work, done, owner);
}

bool files_on_frame(struct files *files, link_id link, struct evbuffer *frame) {
    uint8_t start[FRAME_HEADER_BYTES_MAX];
    ssize_t size = evbuffer_copyout(frame, start, sizeof start);
    struct wire wire = wire_reader((struct bytes){start, MAX(size, 0)});
    struct frame header = {0};
    frame_wire(&wire, &header);
    if (wire.failed || files->quiet || header.kind == FRAME_KIND_COUNT)
        return !wire.failed;
    if (header.kind != FRAME_REPLY)
        return wire_complete(&wire) && transfer_server_on_request(files, link, &header);
    evbuffer_drain(frame, wire.used);
    transfer_client_on_reply(files, link, &header, frame);
    return true;
}

void files_on_drained(struct files *files, link_id link) {
    transfer_server_on_drained(files, link);
}

void files_on_link_closed(struct files *files, link_id link) {
    transfer_client_on_closed(files, link);
    transfer_server_on_closed(files, link);
}

struct files_counters files_counters(const struct files *files) {
    struct files_counters counters = files->counters;
    counters.cache_bytes = cache_bytes(files->cache);
    counters.kept_for_others_bytes = quota_total(files->blobs.quota);
    counters.kept_bytes =
        files->blobs.own_bytes + files->blobs.results_bytes + counters.kept_for_others_bytes;
    return counters;
}
