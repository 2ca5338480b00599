#include "files/retrieval.h"

#include "files/cache.h"
#include "files/download.h"
#include "files/hash.h"
#include "files/pins.h"
#include "files/room.h"
#include "files/web.h"

enum { WAITING_MAX = 16, LOOKUPS_PER_TURN = 256 };

struct want {
    struct retrieval *retrieval;
    struct blob blob;
    struct id digest;
    char *url; /* NULL for a peer's blob. */
    bool hash_known;
    uint64_t bytes_max;
    struct cached *cached; /* NULL if the file is kept. */
    bool waiting;
};

struct retrieval {
    struct files *files;
    struct origin origin;
    bool to_keep;
    GPtrArray *wants;
    unsigned started, waiting;
    uint64_t promised;
    struct pins pins;
    GError *error;
    retrieval_done *done;
    void *owner;
    struct later step;
};

/* A file on its way into the cache, from the source of one of those that want it. */
struct arrival {
    struct files *files;
    struct cached *cached;
    struct want *leader; /* NULL once it has lost interest. */
    struct download *download;
    struct web_get *get;
};

static void advance(void *owner);
static void start_arrival(struct files *files, struct cached *cached);

static void stop_waiting(struct want *want) {
    struct arrival *arrival = want->cached->arrival;
    g_queue_remove(&want->cached->wants, want);
    want->waiting = false;
    want->retrieval->waiting--;
    if (!arrival || arrival->leader != want)
        return;
    arrival->leader = NULL;
    /* A peer's blob resumes from the next source. A URL may not be able to, so it goes on. */
    if (arrival->download)
        download_stop(arrival->download);
}

static void accept_file(struct want *want, uint64_t size, const struct id *digest) {
    if (!want->url && size != want->blob.size && !want->retrieval->error)
        files_fail(&want->retrieval->error, FILES_ERROR_INVALID, "a file's size is misstated");
    want->blob.size = size;
    want->digest = *digest;
}

static void settle(struct want *want, const GError *error) {
    struct retrieval *retrieval = want->retrieval;
    stop_waiting(want);
    if (!error)
        accept_file(want, want->cached->size, &want->cached->digest);
    else if (!retrieval->error)
        retrieval->error = g_error_copy(error);
    if (retrieval->done)
        workers_defer(retrieval->files->workers, &retrieval->step, advance, retrieval);
}

static void end_arrival(struct arrival *arrival, const struct id *digest, const GError *error) {
    struct files *files = arrival->files;
    struct cached *cached = arrival->cached;
    cached->arrival = NULL;
    cached->whole = !error;
    cached->digest = *digest;
    cache_measure(files->cache, cached);
    while (!error && cached->wants.head)
        settle(cached->wants.head->data, NULL);
    if (error && arrival->leader)
        settle(arrival->leader, error);
    start_arrival(files, cached);
    cache_release(files->cache, cached);
    g_free(arrival);
}

static void on_downloaded(void *owner, const GError *error) {
    struct arrival *arrival = owner;
    end_arrival(arrival, &arrival->cached->key.id, error);
}

static void on_got(void *owner, const struct blob *content, const GError *error) {
    struct arrival *arrival = owner;
    /* Its size was not known beforehand. */
    cache_trim(arrival->files->cache, arrival->files->settings.cache_bytes);
    end_arrival(arrival, &content->id, error);
}

static void start_arrival(struct files *files, struct cached *cached) {
    struct want *want = NULL;
    while (!cached->arrival && (want = g_queue_peek_head(&cached->wants)) && !want->url &&
           !cache_expect(files->cache, cached, want->blob.size)) {
        g_autoptr(GError) error = NULL;
        files_fail(&error, FILES_ERROR_NO_ROOM, "the disk is too full for the job's files");
        room_note_lack(files);
        settle(want, error);
    }
    if (!want)
        return;
    struct arrival *arrival = cached->arrival = g_new(struct arrival, 1);
    *arrival = (struct arrival){files, cache_hold(files->cache, &cached->key), want, NULL, NULL};
    if (want->url)
        arrival->get = web_get_start(files, want->url, &cached->key, want->hash_known,
                                     want->bytes_max, on_got, arrival);
    else
        arrival->download = download_start(files, &want->retrieval->origin, &want->blob,
                                           want->retrieval->to_keep, on_downloaded, arrival);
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

static void look_up(struct want *want) {
    struct retrieval *retrieval = want->retrieval;
    struct files *files = retrieval->files;
    struct blob_key key = {retrieval->origin.buyer, want->blob.id};
    uint64_t size = 0;
    pins_add(&retrieval->pins, &key);
    int folder = blobs_find(&files->blobs, &key, &size);
    if (folder != files->blobs.kept && !promise_room(retrieval, want->blob.size, folder >= 0))
        return;
    if (folder >= 0) {
        accept_file(want, size, &key.id);
        return;
    }
    want->cached = cache_hold(files->cache, &key);
    if (want->cached->whole) {
        accept_file(want, want->cached->size, &want->cached->digest);
        return;
    }
    want->waiting = true;
    retrieval->waiting++;
    g_queue_push_tail(&want->cached->wants, want);
    start_arrival(files, want->cached);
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
                               retrieval->started < retrieval->wants->len;
         lookups++) {
        if (lookups == LOOKUPS_PER_TURN) {
            workers_defer(retrieval->files->workers, &retrieval->step, advance, retrieval);
            return;
        }
        look_up(retrieval->wants->pdata[retrieval->started++]);
    }
    if (retrieval->error || retrieval->waiting == 0)
        report(retrieval);
}

static void free_want(void *item) {
    struct want *want = item;
    struct cached *cached = want->cached;
    if (want->waiting) {
        stop_waiting(want);
        if (cached->arrival && cached->arrival->get && !cached->wants.head)
            web_get_stop(cached->arrival->get);
    }
    if (cached)
        cache_release(want->retrieval->files->cache, cached);
    g_free(want->url);
    g_free(want);
}

struct retrieval *retrieval_new(struct files *files, const struct origin *origin, bool to_keep) {
    struct retrieval *retrieval = g_new(struct retrieval, 1);
    *retrieval = (struct retrieval){
        .files = files, .origin = *origin, .to_keep = to_keep, .pins = {files->blobs.pins}};
    retrieval->wants = g_ptr_array_new_with_free_func(free_want);
    return retrieval;
}

void retrieval_free(struct retrieval *retrieval) {
    if (!retrieval)
        return;
    workers_cancel(retrieval->files->workers, &retrieval->step);
    g_ptr_array_unref(retrieval->wants);
    if (retrieval->promised > 0)
        room_release(retrieval->files, &retrieval->origin.buyer, retrieval->promised);
    pins_clear(&retrieval->pins);
    g_clear_error(&retrieval->error);
    g_free(retrieval);
}

static unsigned add(struct retrieval *retrieval, struct want want) {
    want.retrieval = retrieval;
    g_ptr_array_add(retrieval->wants, g_memdup2(&want, sizeof want));
    return retrieval->wants->len - 1;
}

void retrieval_add(struct retrieval *retrieval, const struct blob *blob) {
    add(retrieval, (struct want){.blob = *blob});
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
    return add(retrieval, (struct want){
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
    return &((const struct want *)retrieval->wants->pdata[position])->blob;
}

const struct id *retrieval_digest(const struct retrieval *retrieval, unsigned position) {
    return &((const struct want *)retrieval->wants->pdata[position])->digest;
}

static void keep_all(void *owner) {
    struct retrieval *retrieval = owner;
    struct blobs *blobs = &retrieval->files->blobs;
    for (unsigned i = 0; i < retrieval->wants->len; i++) {
        struct blob_key key = {retrieval->origin.buyer, retrieval_blob(retrieval, i)->id};
        char name[BLOB_NAME_SIZE];
        const struct want *want = retrieval->wants->pdata[i];
        /* What the cache has under a name that we do not hold may be partial. */
        int folder = want->cached ? blobs->cache : blobs->results;
        if (!blobs_carry_on(blobs, NULL, &retrieval->error) ||
            !blobs_keep(blobs, &key, folder, blob_name(&key, name), blobs->kept, &retrieval->error))
            return;
    }
    blobs_sync(blobs->kept, &retrieval->error);
}

static void on_kept(void *owner) {
    struct retrieval *retrieval = owner;
    for (unsigned i = 0; i < retrieval->wants->len; i++) {
        const struct want *want = retrieval->wants->pdata[i];
        if (want->cached && !want->cached->arrival)
            cache_measure(retrieval->files->cache, want->cached);
    }
    report(retrieval);
}

void retrieval_keep(struct retrieval *retrieval, retrieval_done *done, void *owner) {
    retrieval->done = done;
    retrieval->owner = owner;
    workers_run(retrieval->files->workers, PACE_LONG, keep_all, on_kept, retrieval);
}
