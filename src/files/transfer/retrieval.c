#include "files/transfer/retrieval.h"

#include "files/store/cache.h"
#include "files/store/hash.h"
#include "files/store/pins.h"
#include "files/store/room.h"
#include "files/transfer/download.h"
#include "files/url/url_download.h"

enum { WAITING_MAX = 16, LOOKUPS_PER_TURN = 256 };

struct needed_file {
    struct retrieval *retrieval;
    struct blob blob;
    struct id digest;
    char *url; /* NULL for a peer's blob. */
    bool hash_known;
    uint64_t bytes_max;
    struct cache_entry *cached; /* NULL if the file is kept. */
    bool waiting;
};

struct retrieval {
    struct files *files;
    struct file_origin origin;
    bool to_keep;
    GPtrArray *needed;
    unsigned started, waiting;
    uint64_t promised;
    struct pins pins;
    GError *error;
    retrieval_done *done;
    void *owner;
    struct deferred_call step;
};

/* A file on its way into the cache, from the source of one of those that want it. */
struct file_fetch {
    struct files *files;
    struct cache_entry *cached;
    struct needed_file *leader; /* NULL once it has lost interest. */
    struct download *download;
    struct url_download *get;
};

static void advance(void *owner);
static void start_fetch(struct files *files, struct cache_entry *cached);

static void stop_waiting(struct needed_file *file) {
    struct file_fetch *fetch = file->cached->fetch;
    g_queue_remove(&file->cached->wants, file);
    file->waiting = false;
    file->retrieval->waiting--;
    if (!fetch || fetch->leader != file)
        return;
    fetch->leader = NULL;
    /* A peer's blob resumes from the next source. A URL may not be able to, so it goes on. */
    if (fetch->download)
        download_stop(fetch->download);
}

static void accept_file(struct needed_file *file, uint64_t size, const struct id *digest) {
    if (!file->url && size != file->blob.size && !file->retrieval->error)
        files_fail(&file->retrieval->error, FILES_ERROR_INVALID, "a file's size is misstated");
    file->blob.size = size;
    file->digest = *digest;
}

static void settle(struct needed_file *file, const GError *error) {
    struct retrieval *retrieval = file->retrieval;
    stop_waiting(file);
    if (!error)
        accept_file(file, file->cached->size, &file->cached->digest);
    else if (!retrieval->error)
        retrieval->error = g_error_copy(error);
    if (retrieval->done)
        workers_defer(retrieval->files->workers, &retrieval->step, advance, retrieval);
}

static void end_fetch(struct file_fetch *fetch, const struct id *digest, const GError *error) {
    struct files *files = fetch->files;
    struct cache_entry *cached = fetch->cached;
    cached->fetch = NULL;
    cached->whole = !error;
    cached->digest = *digest;
    cache_measure(files->cache, cached);
    while (!error && cached->wants.head)
        settle(cached->wants.head->data, NULL);
    if (error && fetch->leader)
        settle(fetch->leader, error);
    start_fetch(files, cached);
    cache_release(files->cache, cached);
    g_free(fetch);
}

static void on_downloaded(void *owner, const GError *error) {
    struct file_fetch *fetch = owner;
    end_fetch(fetch, &fetch->cached->key.id, error);
}

static void on_got(void *owner, const struct blob *content, const GError *error) {
    struct file_fetch *fetch = owner;
    /* Its size was not known beforehand. */
    cache_trim(fetch->files->cache, fetch->files->settings.cache_bytes);
    end_fetch(fetch, &content->id, error);
}

static void start_fetch(struct files *files, struct cache_entry *cached) {
    struct needed_file *file = NULL;
    while (!cached->fetch && (file = g_queue_peek_head(&cached->wants)) && !file->url &&
           !cache_expect(files->cache, cached, file->blob.size)) {
        g_autoptr(GError) error = NULL;
        files_fail(&error, FILES_ERROR_NO_ROOM, "the disk is too full for the job's files");
        room_note_lack(files);
        settle(file, error);
    }
    if (!file)
        return;
    struct file_fetch *fetch = cached->fetch = g_new(struct file_fetch, 1);
    *fetch = (struct file_fetch){files, cache_hold(files->cache, &cached->key), file, NULL, NULL};
    if (file->url)
        fetch->get = url_download_start(files, file->url, &cached->key, file->hash_known,
                                        file->bytes_max, on_got, fetch);
    else
        fetch->download = download_start(files, &file->retrieval->origin, &file->blob,
                                         file->retrieval->to_keep, on_downloaded, fetch);
}

static bool promise_room(struct retrieval *retrieval, uint64_t size, bool on_disk) {
    struct files *files = retrieval->files;
    if (!retrieval->to_keep || public_key_equal(&retrieval->origin.buyer, &files->blobs.self))
        return true;
    if (!room_promise(files, &retrieval->origin.buyer, size, on_disk, &retrieval->error))
        return false;
    retrieval->promised += size;
    return true;
}

static void look_up(struct needed_file *file) {
    struct retrieval *retrieval = file->retrieval;
    struct files *files = retrieval->files;
    struct blob_key key = {retrieval->origin.buyer, file->blob.id};
    uint64_t size = 0;
    pins_add(&retrieval->pins, &key);
    int folder = blobs_find(&files->blobs, &key, &size);
    if (folder != files->blobs.kept && !promise_room(retrieval, file->blob.size, folder >= 0))
        return;
    if (folder >= 0) {
        accept_file(file, size, &key.id);
        return;
    }
    file->cached = cache_hold(files->cache, &key);
    if (file->cached->whole) {
        accept_file(file, file->cached->size, &file->cached->digest);
        return;
    }
    file->waiting = true;
    retrieval->waiting++;
    g_queue_push_tail(&file->cached->wants, file);
    start_fetch(files, file->cached);
}

static void report(void *owner) {
    struct retrieval *retrieval = owner;
    retrieval_done *done = retrieval->done;
    g_autoptr(GError) error = g_steal_pointer(&retrieval->error);
    retrieval->done = NULL;
    workers_cancel(retrieval->files->workers, &retrieval->step);
    done(retrieval->owner, error);
}

static void advance(void *owner) {
    struct retrieval *retrieval = owner;
    for (unsigned lookups = 0; !retrieval->error && retrieval->waiting < WAITING_MAX &&
                               retrieval->started < retrieval->needed->len;
         lookups++) {
        if (lookups == LOOKUPS_PER_TURN) {
            workers_defer(retrieval->files->workers, &retrieval->step, advance, retrieval);
            return;
        }
        look_up(retrieval->needed->pdata[retrieval->started++]);
    }
    if (retrieval->error || retrieval->waiting == 0)
        report(retrieval);
}

static void free_file(void *item) {
    struct needed_file *file = item;
    struct cache_entry *cached = file->cached;
    if (file->waiting) {
        stop_waiting(file);
        if (cached->fetch && cached->fetch->get && !cached->wants.head)
            url_download_stop(cached->fetch->get);
    }
    if (cached)
        cache_release(file->retrieval->files->cache, cached);
    g_free(file->url);
    g_free(file);
}

struct retrieval *retrieval_new(struct files *files, const struct file_origin *origin,
                                bool to_keep) {
    struct retrieval *retrieval = g_new(struct retrieval, 1);
    *retrieval = (struct retrieval){
        .files = files, .origin = *origin, .to_keep = to_keep, .pins = {files->blobs.pins}};
    retrieval->needed = g_ptr_array_new_with_free_func(free_file);
    return retrieval;
}

void retrieval_free(struct retrieval *retrieval) {
    if (!retrieval)
        return;
    workers_cancel(retrieval->files->workers, &retrieval->step);
    g_ptr_array_unref(retrieval->needed);
    if (retrieval->promised > 0)
        room_release(retrieval->files, &retrieval->origin.buyer, retrieval->promised);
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

/* The secret keeps a peer from naming this file as if the name were its hash. */
static struct id name_for_url(const struct retrieval *retrieval, const char *url) {
    struct id parts[] = {
        retrieval->files->secret,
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

void retrieval_start(struct retrieval *retrieval, retrieval_done *done, void *owner) {
    retrieval->done = done;
    retrieval->owner = owner;
    workers_defer(retrieval->files->workers, &retrieval->step, advance, retrieval);
}

const struct blob *retrieval_blob(const struct retrieval *retrieval, unsigned position) {
    return &((const struct needed_file *)retrieval->needed->pdata[position])->blob;
}

const struct id *retrieval_digest(const struct retrieval *retrieval, unsigned position) {
    return &((const struct needed_file *)retrieval->needed->pdata[position])->digest;
}

static void keep_all(void *owner) {
    struct retrieval *retrieval = owner;
    struct blobs *blobs = &retrieval->files->blobs;
    for (unsigned i = 0; i < retrieval->needed->len; i++) {
        struct blob_key key = {retrieval->origin.buyer, retrieval_blob(retrieval, i)->id};
        char name[BLOB_NAME_SIZE];
        const struct needed_file *file = retrieval->needed->pdata[i];
        /* What the cache has under a name that we do not hold may be partial. */
        int folder = file->cached ? blobs->cache : blobs->results;
        if (!blobs_may_continue(blobs, NULL, &retrieval->error) ||
            !blobs_keep(blobs, &key, folder, blob_name(&key, name), blobs->kept, &retrieval->error))
            return;
    }
    blobs_sync(blobs->kept, &retrieval->error);
}

static void on_kept(void *owner) {
    struct retrieval *retrieval = owner;
    for (unsigned i = 0; i < retrieval->needed->len; i++) {
        const struct needed_file *file = retrieval->needed->pdata[i];
        if (file->cached && !file->cached->fetch)
            cache_measure(retrieval->files->cache, file->cached);
    }
    report(retrieval);
}

void retrieval_keep(struct retrieval *retrieval, retrieval_done *done, void *owner) {
    retrieval->done = done;
    retrieval->owner = owner;
    workers_run(retrieval->files->workers, WORK_LONG, keep_all, on_kept, retrieval);
}
