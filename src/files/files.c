#include "files/files.h"

#include "files/checkpoint_bases.h"
#include "files/package/manifest.h"
#include "files/parts.h"
#include "files/store/quota.h"
#include "files/temporaries.h"
#include "files/transfer/transfer_server.h"

#include <event2/buffer.h>

#define GIB (UINT64_C(1) << 30)

struct files_settings files_default_settings(void) {
    return (struct files_settings){
        .cache_bytes = 10 * GIB,
        .keep_bytes = 20 * GIB,
        .result_bytes = 100 * GIB,
        .upload_bytes_per_s = UINT64_MAX,
    };
}

struct swarm_driver files_swarm_driver(void) {
    return download_swarm_driver;
}

static void copy_settings(struct files *files, const struct files_settings *settings) {
    char **old = (char **)files->env.settings.url_allowed;
    files->env.settings = *settings;
    files->env.settings.url_allowed =
        (const char *const *)g_strdupv((char **)settings->url_allowed);
    g_strfreev(old);
}

static void count_stored_bytes(void *blobs) {
    blobs_recount(blobs);
}

struct files *files_new(struct event_base *base, const char *folder, const struct public_key *self,
                        const struct files_settings *settings, const struct files_host *host,
                        void *context, GError **error) {
    struct files *files = g_new(struct files, 1);
    *files = (struct files){.env = {.base = base, .host = *host, .host_context = context}};
    struct files_environment *env = &files->env;
    struct blobs *blobs = &files->blobs;
    if (!blobs_init(blobs, folder, self, error) || !(env->workers = workers_new(base, error))) {
        blobs_close(blobs);
        g_free(files);
        return NULL;
    }
    copy_settings(files, settings);
    files->cache = cache_new(env, blobs);
    files->room = room_new(env, blobs, files->cache);
    files->client = transfer_client_new(env);
    files->downloader = downloader_new(env, blobs, files->cache, files->client);
    files->awaited = awaited_blobs_new(blobs);
    files->retriever =
        retriever_new(env, blobs, files->cache, files->room, files->downloader, files->awaited);
    files->packages = package_cache_new(env, blobs, files->client, files->retriever);
    files->lists = seat_lists_new(env, blobs, files->cache, files->packages);
    files->unwritten = unwritten_results_new(env, blobs);
    files->reader = blob_reader_new(env, blobs, files->cache, files->downloader, files->unwritten);
    files->server = transfer_server_new(&(struct transfer_server_parts){
        env, files->reader, files->awaited, files->packages, files->lists, files->client});
    files->collections = collections_new();
    files->checkpoint_bases = checkpoint_bases_new();
    files->temporaries = temporaries_new(files);
    files->bindings = g_tree_new_full(id_order, NULL, g_free, (GDestroyNotify)g_queue_free);
    workers_run(env->workers, WORK_LONG, count_stored_bytes, NULL, blobs);
    return files;
}

void files_shut_down(struct files *files) {
    files->env.closing = true;
    blobs_stop(&files->blobs);
    downloader_stop_all(files->downloader);
    do {
        transfer_client_close_links(files->client);
        transfer_server_close_links(files->server);
    } while (workers_drain(files->env.workers));
    files->env.closed = true;
}

void files_free(struct files *files) {
    if (!files)
        return;
    files->env.closed = true;
    collections_abandon_judgings(files->collections);
    files_shut_down(files);
    collections_free(files->collections);
    g_tree_unref(files->bindings);
    checkpoint_bases_free(files->checkpoint_bases);
    temporaries_free(files->temporaries);
    transfer_server_free(files->server);
    seat_lists_free(files->lists);
    blob_reader_free(files->reader);
    unwritten_results_free(files->unwritten);
    package_cache_free(files->packages);
    retriever_free(files->retriever);
    awaited_blobs_free(files->awaited);
    downloader_free(files->downloader);
    transfer_client_free(files->client);
    room_free(files->room);
    cache_free(files->cache);
    workers_free(files->env.workers);
    blobs_close(&files->blobs);
    g_strfreev((char **)files->env.settings.url_allowed);
    g_free(files);
}

void files_configure(struct files *files, const struct files_settings *settings) {
    if (settings->upload_bytes_per_s != files->env.settings.upload_bytes_per_s)
        transfer_server_on_limit_changed(files->server);
    copy_settings(files, settings);
    cache_trim_soon(files->cache);
}

void files_set_runner(struct files *files, const struct files_runner *runner, void *context) {
    files->env.runner = runner ? *runner : (struct files_runner){0};
    files->env.runner_context = context;
}

void files_listen(struct files *files, const struct package_listener *listener) {
    files->listener = *listener;
}

uint64_t files_disk_bytes(const struct files *files) {
    return blobs_disk(&files->blobs).free_bytes + cache_idle_bytes(files->cache);
}

uint64_t files_cache_bytes_max(const struct files *files) {
    return files->env.settings.cache_bytes;
}

uint64_t files_make_room(struct files *files, uint64_t bytes) {
    uint64_t lacking = cache_make_room(files->cache, bytes);
    if (lacking > 0)
        room_note_lack(files->room);
    return lacking;
}

void files_uncount_additions(struct files *files) {
    quota_reset(room_additions(files->room));
}

void files_count_additions(struct files *files, const struct public_key *buyer, uint64_t bytes) {
    quota_charge(room_additions(files->room), buyer, (int64_t)bytes);
}

uint64_t files_keep_room(const struct files *files) {
    return room_for_new_buyer(files->room);
}

bool files_room_is_short(const struct files *files) {
    return room_is_short(files->room);
}

void files_watch_room(struct files *files, void (*on_short)(void *owner), void *owner) {
    room_watch(files->room, on_short, owner);
}

void files_work(struct files *files, void (*work)(void *owner), void (*done)(void *owner),
                void *owner) {
    if (!files->env.closed)
        workers_run(files->env.workers, WORK_LONG, work, done, owner);
}

struct recipe_search {
    struct files *files;
    struct package_hold hold;
    recipe_found *found;
    void *owner;
};

static void on_package(void *owner, const GError *error) {
    struct recipe_search *search = owner;
    if (!search->files->env.closed)
        search->found(search->owner, error ? NULL : search->hold.package->recipe, error);
    package_hold_clear(&search->hold);
    g_free(search);
}

void files_find_recipe(struct files *files, const struct call *call, recipe_found *found,
                       void *owner) {
    struct recipe_search *search = g_new(struct recipe_search, 1);
    *search = (struct recipe_search){.files = files, .found = found, .owner = owner};
    struct file_origin origin = origin_of(LINK_SELF, call);
    package_hold(&search->hold, files->packages, &origin, &call->terms.package, on_package, search);
}

void files_note_claim(struct files *files, const struct claim_row *claim) {
    temporaries_note_claim(files->temporaries, claim);
    unwritten_results_note_claim(files->unwritten, claim);
}

static bool has_blob(const struct files *files, const struct public_key *buyer, struct blob blob) {
    return blobs_find(&files->blobs, &(struct blob_key){*buyer, blob.id}, &blob.size) >= 0;
}

static bool has_result(const struct files *files, const struct public_key *buyer,
                       const struct result *result) {
    CLEARING_CONTENTS struct result_contents contents;
    bool has_all = contents_load(&contents, &files->blobs, buyer, result, NULL);
    const struct data_ref *streams = contents.manifest.streams;
    for (int i = 0; has_all && i < STREAM_COUNT; i++)
        has_all = !streams[i].stored || has_blob(files, buyer, streams[i].blob);
    for (uint32_t i = 0; has_all && i < contents.tree.blob_count; i++)
        has_all = has_blob(files, buyer, contents.tree.blobs[i]);
    return has_all;
}

void files_restore_claim(struct files *files, struct claim_row *claim) {
    struct public_key buyer;
    struct terms terms;
    if (!claim->holding && claim->result.file_bytes > 0 && call_read(claim->call, &buyer, &terms) &&
        !has_result(files, &buyer, &claim->result)) {
        claim->unfinished = true;
        claim->result = (struct result){0};
    }
    files_note_claim(files, claim);
}

void files_on_link_opened(struct files *files, link_id link, const struct public_key *key) {
    if (!files->env.closing)
        temporaries_offer_again(files->temporaries, link, key);
}

bool files_on_frame(struct files *files, link_id link, struct evbuffer *frame) {
    uint8_t start[FRAME_HEADER_BYTES_MAX];
    ssize_t size = evbuffer_copyout(frame, start, sizeof start);
    struct wire wire = wire_reader((struct bytes){start, MAX(size, 0)});
    struct frame header = {0};
    frame_wire(&wire, &header);
    if (wire.failed || files->env.closed || header.kind == FRAME_KIND_COUNT)
        return !wire.failed;
    if (header.kind != FRAME_REPLY && header.kind != FRAME_PUSH)
        return wire_complete(&wire) && transfer_server_on_request(files->server, link, &header);
    evbuffer_drain(frame, wire.used);
    if (header.kind == FRAME_PUSH)
        return transfer_client_on_push(files->client, link, &header, frame);
    return transfer_client_on_reply(files->client, link, &header, frame);
}

void files_on_drained(struct files *files, link_id link) {
    transfer_server_on_drained(files->server, link);
}

void files_on_link_closed(struct files *files, link_id link) {
    transfer_client_on_closed(files->client, link);
    transfer_server_on_closed(files->server, link);
}

struct files_counters files_counters(const struct files *files) {
    struct files_counters counters = files->env.counters;
    counters.cache_bytes = cache_bytes(files->cache);
    counters.kept_for_others_bytes =
        quota_total(files->blobs.quota) + quota_total(room_additions(files->room));
    counters.kept_bytes =
        files->blobs.own_bytes + files->blobs.results_bytes + counters.kept_for_others_bytes;
    return counters;
}

/* A call may name another buyer's package, which it must not get. */
size_t files_read_package(struct files *files, const struct call *call, uint8_t *package,
                          size_t capacity) {
    GBytes *head = files->env.host.get_head(files->env.host_context, &call->terms.package);
    if (!head)
        return 0;
    struct package read;
    struct blob_key name = {call->buyer, call->terms.package};
    size_t size = g_bytes_get_size(head);
    bool is_whole = package_read_head(&read, head, &name, NULL) && !read.body_ref.stored;
    size = is_whole && size <= capacity ? size : 0;
    memcpy(package, g_bytes_get_data(head, NULL), size);
    package_clear(&read);
    return size;
}

void files_take_package(struct files *files, const struct call *call, struct bytes package) {
    package_cache_offer(files->packages, &(struct blob_key){call->buyer, call->terms.package},
                        package);
}
