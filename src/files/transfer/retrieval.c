#include "files/transfer/retrieval.h"

#include "files/store/hash.h"
#include "files/store/pins.h"
#include "files/url/url_download.h"

#include <openssl/rand.h>

/* A retrieval fetches WAITING_MIN files at once, and more while they are small. Once the peer has
 * FETCHES_MAX fetches, each retrieval has only one. */
enum { WAITING_MIN = 16, WAITING_MAX = 128, WAITING_BYTES_MAX = 32 << 20, FETCHES_MAX = 192 };
enum { LOOKUPS_PER_TURN = 256 };

struct retriever {
    struct files_environment *env;
    struct blobs *blobs;
    struct cache *cache;
    struct room *room;
    struct downloader *downloader;
    GHashTable *fetches; /* By cache entry. */
    struct awaited_blobs *awaited;
    struct id secret;
};

struct needed_file {
    struct retrieval *retrieval;
    struct blob blob, base;
    bool is_version;
    struct id digest;
    char *url; /* NULL for a peer's blob. */
    bool hash_known;
    bool temporary, at_seller; /* The second, until its partners have failed to deliver it. */
    bool may_be_released, is_released, was_kept;
    bool in_held; /* It was found in held/. */
    uint64_t bytes_max;
    struct cache_entry *cached; /* NULL if the file is durable already. */
    bool is_awaited;
    struct file_fetch *fetch; /* While it waits for that. */
};

struct retrieval {
    struct retriever *retriever;
    struct file_origin origin;
    bool to_keep, gives_way;
    bool is_own; /* As for FETCH_OWN. */
    GPtrArray *needed;
    unsigned started, waiting;
    uint64_t waiting_bytes, promised;
    struct pins pins;
    GError *error;
    retrieval_done *done;
    void *owner;
    struct deferred_call step;
};

/* A file that is being fetched into the cache, from the source of one of those that wait for it. */
struct file_fetch {
    struct retriever *retriever;
    struct cache_entry *cached;
    GQueue waiting;               /* Of struct needed_file. */
    struct needed_file *leader;   /* Whose source is in use. NULL once it has stopped waiting. */
    bool needs_url;               /* No peer has delivered it. */
    struct fetch_request request; /* The last that was made of the swarm. */
    struct blob_download *download;
    struct url_download *url_download;
};

/* So that the tracker pairs nobody with this peer for it. */
static void withdraw(const struct files_environment *env, const struct id *job,
                     const struct id *blob) {
    if (!env->closing)
        swarm_withdraw(env->host.swarm(env->host_context), job, blob);
}

static void on_expired(void *retriever, const struct cache_entry *cached) {
    withdraw(((struct retriever *)retriever)->env, &cached->job, &cached->key.id);
}

struct retriever *retriever_new(struct files_environment *env, struct blobs *blobs,
                                struct cache *cache, struct room *room,
                                struct downloader *downloader, struct awaited_blobs *awaited) {
    struct retriever *retriever = g_new(struct retriever, 1);
    *retriever = (struct retriever){.env = env,
                                    .blobs = blobs,
                                    .cache = cache,
                                    .room = room,
                                    .downloader = downloader,
                                    .fetches = g_hash_table_new(NULL, NULL),
                                    .awaited = awaited};
    cache_watch_expiry(cache, on_expired, retriever);
    RAND_bytes(retriever->secret.bytes, sizeof retriever->secret);
    return retriever;
}

void retriever_free(struct retriever *retriever) {
    g_assert(g_hash_table_size(retriever->fetches) == 0);
    g_hash_table_unref(retriever->fetches);
    g_free(retriever);
}

static struct blob_key key_of(const struct needed_file *file) {
    return (struct blob_key){file->retrieval->origin.buyer, file->blob.id};
}

static void begin_collecting(struct needed_file *file) {
    struct blob_key key = key_of(file);
    awaited_blobs_add(file->retrieval->retriever->awaited, &key, &file->retrieval->origin);
    file->is_awaited = true;
}

static void end_collecting(struct needed_file *file, bool has_come) {
    struct blob_key key = key_of(file);
    if (!file->is_awaited)
        return;
    file->is_awaited = false;
    awaited_blobs_remove(file->retrieval->retriever->awaited, &key, has_come);
}

static void advance(void *owner);
static void try_next_source_or_free(struct file_fetch *fetch);

/* A URL's size is not known, and its server should not get many requests at once. */
static uint64_t window_bytes(const struct needed_file *file) {
    return file->url ? WAITING_BYTES_MAX : file->blob.size;
}

static bool has_same_source(const struct needed_file *a, const struct needed_file *b) {
    return origin_equal(&a->retrieval->origin, &b->retrieval->origin) &&
           a->blob.size == b->blob.size && g_strcmp0(a->url, b->url) == 0;
}

static void stop_waiting(struct needed_file *file) {
    struct file_fetch *fetch = g_steal_pointer(&file->fetch);
    g_queue_remove(&fetch->waiting, file);
    g_assert(file->retrieval->waiting > 0);
    file->retrieval->waiting--;
    file->retrieval->waiting_bytes -= window_bytes(file);
    struct needed_file *next = g_queue_peek_head(&fetch->waiting);
    /* A download from a URL may be unable to resume, so it goes on while anyone waits for it. */
    if (fetch->url_download && !next)
        url_download_stop(fetch->url_download);
    if (fetch->leader != file)
        return;
    fetch->leader = fetch->download && next && has_same_source(file, next) ? next : NULL;
    if (fetch->download && !fetch->leader)
        download_stop(fetch->download);
}

/* Whether the job's other sellers may have the file, and want it. Those of a job that is kept here
 * get its inputs from this peer as their keeper. */
static bool is_shared(const struct needed_file *file) {
    const struct file_origin *origin = &file->retrieval->origin;
    if (!origin->for_seat || origin->link == LINK_NONE)
        return false;
    return file->url ? file->hash_known : file->at_seller || origin->link != LINK_SELF;
}

static bool keeper_lacks(const struct needed_file *file) {
    return file->url || file->at_seller;
}

static struct fetch_request request_for(const struct needed_file *file) {
    const struct file_origin *origin = &file->retrieval->origin;
    /* A keeper's own seat may come before the keeper has got round to the file. */
    struct blob_key key = key_of(file);
    const struct file_origin *awaited =
        awaited_blobs_origin(file->retrieval->retriever->awaited, &key);
    if (awaited && origin->link == LINK_SELF && !keeper_lacks(file))
        origin = awaited;
    enum fetch_kind shared = keeper_lacks(file) ? FETCH_FROM_PARTNERS : FETCH_SHARED;
    return (struct fetch_request){is_shared(file) ? shared : FETCH_ALONE, origin->link, origin->job,
                                  origin->buyer, file->blob};
}

static void accept_file(struct needed_file *file, uint64_t size, const struct id *digest) {
    const struct files_environment *env = file->retrieval->retriever->env;
    if (!file->url && size != file->blob.size && !file->retrieval->error)
        files_fail(&file->retrieval->error, FILES_ERROR_INVALID, "a file's size is misstated");
    file->blob.size = size;
    file->digest = *digest;
    end_collecting(file, true);
    if (is_shared(file) && !env->closing && (keeper_lacks(file) || chunk_count(size) > 1)) {
        struct fetch_request request = request_for(file);
        swarm_share(env->host.swarm(env->host_context), &request);
    }
}

static bool is_lost(const struct needed_file *file, const GError *error) {
    const struct retrieval *retrieval = file->retrieval;
    bool nobody_to_ask = error->code == FILES_ERROR_BROKEN && retrieval->origin.link == LINK_SELF &&
                         !retrieval->retriever->env->closing;
    return file->temporary && (error->code == FILES_ERROR_INVALID || nobody_to_ask);
}

static void end_wait(struct needed_file *file, const GError *error) {
    struct retrieval *retrieval = file->retrieval;
    stop_waiting(file);
    if (!error)
        accept_file(file, file->cached->size, &file->cached->digest);
    else if (file->may_be_released && error->code == FILES_ERROR_INVALID)
        file->is_released = true;
    else if (!retrieval->error && is_lost(file, error))
        files_fail(&retrieval->error, FILES_ERROR_LOST,
                   "a temporary file could not be had from its holder");
    else if (!retrieval->error)
        retrieval->error = g_error_copy(error);
    if (retrieval->done)
        workers_defer(retrieval->retriever->env->workers, &retrieval->step, advance, retrieval);
}

static void end_download(struct file_fetch *fetch, const struct id *digest, const GError *error) {
    fetch->download = NULL;
    fetch->url_download = NULL;
    cache_note_fetched(fetch->retriever->cache, fetch->cached, error ? NULL : digest);
    while (!error && fetch->waiting.head)
        end_wait(fetch->waiting.head->data, NULL);
    if (error && fetch->leader)
        end_wait(fetch->leader, error);
    try_next_source_or_free(fetch);
}

static bool will_sync(const struct needed_file *file) {
    const struct blobs *blobs = file->retrieval->retriever->blobs;
    return file->retrieval->to_keep && blobs_needs_sync(blobs, blobs->kept, file->blob.size);
}

static void on_stored(void *owner) {
    const struct file_fetch *fetch = owner;
    awaited_blobs_note_bytes(fetch->retriever->awaited, &fetch->cached->key);
}

/* A URL is then downloaded, and a temporary is asked of the keeper. */
static void give_up_on_partners(struct file_fetch *fetch) {
    const struct needed_file *leader = g_steal_pointer(&fetch->leader); /* So it is tried again. */
    fetch->needs_url |= leader && leader->url;
    for (const GList *node = fetch->waiting.head; leader && node; node = node->next)
        ((struct needed_file *)node->data)->at_seller = false;
    if (!fetch->needs_url)
        withdraw(fetch->retriever->env, &fetch->request.job, &fetch->request.blob.id);
}

static void on_downloaded(void *owner, const GError *error) {
    struct file_fetch *fetch = owner;
    if (error && fetch->request.kind == FETCH_FROM_PARTNERS)
        give_up_on_partners(fetch);
    end_download(fetch, &fetch->cached->key.id, error);
}

static void on_url_downloaded(void *owner, const struct blob *content, const GError *error) {
    struct file_fetch *fetch = owner;
    const struct files_environment *env = fetch->retriever->env;
    /* Its size was not known beforehand. */
    cache_trim(fetch->retriever->cache, env->settings.cache_bytes);
    /* Other sellers may be waiting for this download, even if no seat here still is. */
    if (fetch->needs_url && !env->closing) {
        struct swarm *swarm = env->host.swarm(env->host_context);
        fetch->request.blob.size = content->size;
        if (error)
            swarm_withdraw(swarm, &fetch->request.job, &fetch->request.blob.id);
        else
            swarm_share(swarm, &fetch->request);
    }
    end_download(fetch, &content->id, error);
}

static void try_next_source_or_free(struct file_fetch *fetch) {
    struct retriever *retriever = fetch->retriever;
    bool resumes = fetch->cached->size > 0;
    struct needed_file *file;
    while ((file = g_queue_peek_head(&fetch->waiting)) && !file->url &&
           !cache_expect(retriever->cache, fetch->cached, file->blob.size)) {
        g_autoptr(GError) error = NULL;
        files_fail(&error, FILES_ERROR_NO_ROOM, "the disk is too full for the job's files");
        room_note_lack(retriever->room);
        end_wait(file, error);
    }
    fetch->leader = file;
    if (!file) {
        g_hash_table_remove(retriever->fetches, fetch->cached);
        cache_release(retriever->cache, fetch->cached);
        g_free(fetch);
    } else if (file->url && (fetch->needs_url || !is_shared(file))) {
        fetch->url_download =
            url_download_start(retriever->env, retriever->blobs, file->url, &fetch->cached->key,
                               file->hash_known, file->bytes_max, on_url_downloaded, fetch);
    } else {
        fetch->request = request_for(file);
        if (fetch->request.kind == FETCH_SHARED && file->retrieval->is_own && !resumes &&
            file->blob.size > 0 && file->base.size == 0)
            fetch->request.kind = FETCH_OWN;
        struct download_order order = {.request = fetch->request,
                                       .cached = fetch->cached,
                                       .resumes = resumes,
                                       .base = file->base,
                                       .will_sync = will_sync(file),
                                       .bytes_max = file->bytes_max,
                                       .on_stored = on_stored,
                                       .done = on_downloaded,
                                       .owner = fetch};
        fetch->download = download_start(retriever->downloader, &order);
    }
}

static void wait_for_fetch(struct needed_file *file) {
    struct retriever *retriever = file->retrieval->retriever;
    struct file_fetch *fetch = g_hash_table_lookup(retriever->fetches, file->cached);
    bool is_new = !fetch;
    if (is_new) {
        fetch = g_new(struct file_fetch, 1);
        *fetch = (struct file_fetch){.retriever = retriever,
                                     .cached = cache_hold(retriever->cache, &file->cached->key)};
        g_hash_table_insert(retriever->fetches, fetch->cached, fetch);
    }
    file->fetch = fetch;
    file->retrieval->waiting++;
    file->retrieval->waiting_bytes += window_bytes(file);
    g_queue_push_tail(&fetch->waiting, file);
    if (is_new)
        try_next_source_or_free(fetch);
}

static bool promise_room(struct retrieval *retrieval, uint64_t size, bool on_disk) {
    struct retriever *retriever = retrieval->retriever;
    if (!retrieval->to_keep || public_key_equal(&retrieval->origin.buyer, &retriever->blobs->self))
        return true;
    if (!room_promise(retriever->room, &retrieval->origin.buyer, size, on_disk,
                      retrieval->gives_way, &retrieval->error))
        return false;
    retrieval->promised += size;
    return true;
}

static void look_up(struct needed_file *file) {
    struct retrieval *retrieval = file->retrieval;
    struct retriever *retriever = retrieval->retriever;
    struct blob_key key = key_of(file);
    uint64_t size = 0;
    pins_add(&retrieval->pins, &key);
    /* Every task of a job looks up the same inputs, and the cache's index needs no system call. */
    bool is_cached = !retrieval->to_keep && !file->temporary && !file->is_version &&
                     cache_has_whole(retriever->cache, &key);
    int folder = is_cached ? -1 : blobs_find(retriever->blobs, &key, &size);
    if (retrieval->to_keep && folder == retriever->blobs->staging) /* It is not durable. */
        folder = -1;
    if (folder != retriever->blobs->kept && !promise_room(retrieval, file->blob.size, folder >= 0))
        return;
    file->was_kept = folder == retriever->blobs->kept;
    if (file->was_kept && file->may_be_released) /* So that a sweep sees this use. */
        blobs_renew(retriever->blobs, &key);
    file->in_held = folder == retriever->blobs->held;
    if (folder >= 0) {
        accept_file(file, size, &key.id);
        return;
    }
    file->cached = cache_hold(retriever->cache, &key);
    if (file->temporary || (file->is_version && !retrieval->to_keep))
        cache_note_temporary(file->cached, &retrieval->origin.job);
    if (file->cached->whole) {
        accept_file(file, file->cached->size, &file->cached->digest);
        return;
    }
    wait_for_fetch(file);
}

static void report(void *owner) {
    struct retrieval *retrieval = owner;
    retrieval_done *done = retrieval->done;
    g_autoptr(GError) error = g_steal_pointer(&retrieval->error);
    retrieval->done = NULL;
    workers_cancel(retrieval->retriever->env->workers, &retrieval->step);
    done(retrieval->owner, error);
}

static bool may_fetch_more(const struct retrieval *retrieval) {
    if (g_hash_table_size(retrieval->retriever->fetches) >= FETCHES_MAX)
        return retrieval->waiting == 0;
    return retrieval->waiting <
           (retrieval->waiting_bytes < WAITING_BYTES_MAX ? WAITING_MAX : WAITING_MIN);
}

static void advance(void *owner) {
    struct retrieval *retrieval = owner;
    for (unsigned lookups = 0; !retrieval->error && may_fetch_more(retrieval) &&
                               retrieval->started < retrieval->needed->len;
         lookups++) {
        if (lookups == LOOKUPS_PER_TURN) {
            workers_defer(retrieval->retriever->env->workers, &retrieval->step, advance, retrieval);
            return;
        }
        look_up(retrieval->needed->pdata[retrieval->started++]);
    }
    if (retrieval->error || retrieval->waiting == 0)
        report(retrieval);
}

static void free_file(void *item) {
    struct needed_file *file = item;
    if (file->fetch)
        stop_waiting(file);
    end_collecting(file, false);
    if (file->cached)
        cache_release(file->retrieval->retriever->cache, file->cached);
    g_free(file->url);
    g_free(file);
}

struct retrieval *retrieval_new(struct retriever *retriever, const struct file_origin *origin,
                                bool to_keep) {
    struct retrieval *retrieval = g_new(struct retrieval, 1);
    *retrieval = (struct retrieval){.retriever = retriever,
                                    .origin = *origin,
                                    .to_keep = to_keep,
                                    .pins.table = retriever->blobs->pins};
    retrieval->needed = g_ptr_array_new_with_free_func(free_file);
    return retrieval;
}

void retrieval_free(struct retrieval *retrieval) {
    if (!retrieval)
        return;
    workers_cancel(retrieval->retriever->env->workers, &retrieval->step);
    g_ptr_array_unref(retrieval->needed);
    if (retrieval->promised > 0)
        room_release(retrieval->retriever->room, &retrieval->origin.buyer, retrieval->promised);
    pins_clear(&retrieval->pins);
    g_clear_error(&retrieval->error);
    g_free(retrieval);
}

static unsigned add(struct retrieval *retrieval, struct needed_file file) {
    file.retrieval = retrieval;
    g_ptr_array_add(retrieval->needed, g_memdup2(&file, sizeof file));
    return retrieval->needed->len - 1;
}

void retrieval_add(struct retrieval *retrieval, const struct blob *blob) {
    add(retrieval, (struct needed_file){.blob = *blob});
}

void retrieval_add_version(struct retrieval *retrieval, const struct blob *blob,
                           const struct blob *base) {
    add(retrieval, (struct needed_file){.blob = *blob,
                                        .base = base ? *base : (struct blob){.size = 0},
                                        .is_version = true});
}

void retrieval_add_temporary(struct retrieval *retrieval, const struct blob *blob, bool at_origin) {
    add(retrieval,
        (struct needed_file){
            .blob = *blob, .temporary = true, .at_seller = !at_origin, .bytes_max = blob->size});
}

void retrieval_add_unless_released(struct retrieval *retrieval, const struct blob *blob) {
    add(retrieval, (struct needed_file){.blob = *blob, .may_be_released = true});
}

void retrieval_give_way(struct retrieval *retrieval) {
    retrieval->gives_way = true;
}

/* The name is not the content's hash. The secret keeps a peer from guessing it, and so from passing
 * the file off as a blob with that hash. */
static struct id name_for_url(const struct retrieval *retrieval, const char *url) {
    struct id parts[] = {
        retrieval->retriever->secret,
        retrieval->origin.job,
        hash_of((struct bytes){(const uint8_t *)url, strlen(url)}),
    };
    return hash_of((struct bytes){(const uint8_t *)parts, sizeof parts});
}

unsigned retrieval_add_url(struct retrieval *retrieval, const char *url, const struct id *sha256,
                           uint64_t bytes_max) {
    return add(retrieval, (struct needed_file){
                              .blob = {.id = sha256 ? *sha256 : name_for_url(retrieval, url)},
                              .url = g_strdup(url),
                              .hash_known = sha256 != NULL,
                              .bytes_max = bytes_max,
                          });
}

void retrieval_check_own(struct retrieval *retrieval, uint64_t bytes_max) {
    uint64_t bytes = 0;
    for (unsigned i = 0; i < retrieval->needed->len && bytes <= bytes_max; i++) {
        const struct needed_file *file = retrieval->needed->pdata[i];
        struct blob_key key = key_of(file);
        if (!keeper_lacks(file) && !cache_has_whole(retrieval->retriever->cache, &key))
            bytes += file->blob.size;
    }
    retrieval->is_own = bytes <= bytes_max;
}

void retrieval_start(struct retrieval *retrieval, retrieval_done *done, void *owner) {
    retrieval->done = done;
    retrieval->owner = owner;
    for (unsigned i = retrieval->started; retrieval->to_keep && i < retrieval->needed->len; i++)
        begin_collecting(retrieval->needed->pdata[i]);
    workers_defer(retrieval->retriever->env->workers, &retrieval->step, advance, retrieval);
}

static struct byte_progress progress_of(const struct needed_file *file, bool looked_up) {
    const struct file_fetch *fetch = file->fetch;
    if (fetch && fetch->url_download)
        return url_download_progress(fetch->url_download);
    if (fetch && fetch->download)
        return download_progress(fetch->download);
    return (struct byte_progress){looked_up && !fetch ? file->blob.size : 0, file->blob.size};
}

struct byte_progress retrieval_progress(const struct retrieval *retrieval) {
    struct byte_progress sum = {0};
    bool total_known = true;
    for (unsigned i = 0; i < retrieval->needed->len; i++) {
        const struct needed_file *file = retrieval->needed->pdata[i];
        bool looked_up = i < retrieval->started;
        struct byte_progress one = progress_of(file, looked_up);
        sum.done_bytes += one.done_bytes;
        sum.total_bytes += one.total_bytes;
        total_known &= !file->url || one.total_bytes > 0 || (looked_up && !file->fetch);
    }
    return (struct byte_progress){sum.done_bytes, total_known ? sum.total_bytes : 0};
}

const struct blob *retrieval_blob(const struct retrieval *retrieval, unsigned position) {
    return &((const struct needed_file *)retrieval->needed->pdata[position])->blob;
}

const struct id *retrieval_digest(const struct retrieval *retrieval, unsigned position) {
    return &((const struct needed_file *)retrieval->needed->pdata[position])->digest;
}

bool retrieval_was_kept(const struct retrieval *retrieval) {
    for (unsigned i = 0; i < retrieval->needed->len; i++) {
        const struct needed_file *file = retrieval->needed->pdata[i];
        if (!file->was_kept && !file->is_released)
            return false;
    }
    return true;
}

static void keep_all(void *owner) {
    struct retrieval *retrieval = owner;
    struct blobs *blobs = retrieval->retriever->blobs;
    bool syncs = false;
    for (unsigned i = 0; i < retrieval->needed->len; i++) {
        struct blob_key key = {retrieval->origin.buyer, retrieval_blob(retrieval, i)->id};
        char name[BLOB_NAME_SIZE];
        const struct needed_file *file = retrieval->needed->pdata[i];
        if (file->is_released)
            continue;
        /* A file that was found durable may still have to move here from another folder. */
        int durable = file->in_held ? blobs->held : blobs->results;
        int folder = file->cached ? blobs->cache : durable;
        if (!blobs_may_continue(blobs, NULL, &retrieval->error) ||
            !blobs_keep(blobs, &key, folder, blob_name(&key, name), blobs->kept, &retrieval->error))
            return;
        syncs |= blobs_needs_sync(blobs, blobs->kept, file->blob.size);
    }
    if (syncs)
        blobs_sync(blobs->kept, &retrieval->error);
}

static void on_kept(void *owner) {
    struct retrieval *retrieval = owner;
    for (unsigned i = 0; i < retrieval->needed->len; i++) {
        const struct needed_file *file = retrieval->needed->pdata[i];
        if (file->cached && !g_hash_table_contains(retrieval->retriever->fetches, file->cached))
            cache_measure(retrieval->retriever->cache, file->cached);
    }
    report(retrieval);
}

void retrieval_keep(struct retrieval *retrieval, retrieval_done *done, void *owner) {
    retrieval->done = done;
    retrieval->owner = owner;
    workers_run(retrieval->retriever->env->workers, WORK_LONG, keep_all, on_kept, retrieval);
}
