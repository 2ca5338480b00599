#include "files/transfer/download.h"

#include "files/store/disk.h"
#include "files/store/file_copy.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <unistd.h>

/* Ranges asked for and not yet on disk: on one link, and on all. A link may always have one. */
enum { LINK_RANGES_MAX = 32, ALL_RANGES_MAX = 256 };

struct downloader {
    struct files_environment *env;
    struct blobs *blobs;
    struct cache *cache;
    struct transfer_client *client;
    GHashTable *links; /* Of struct download_link, by link. */
    unsigned ranges;
};

/* The downloads on one link, which take turns. */
struct download_link {
    link_id id;
    GQueue asking;
    unsigned downloads, ranges;
};

struct blob_download {
    struct downloader *downloader;
    struct download_link *link;
    struct file_origin origin;
    struct blob blob;
    char name[BLOB_NAME_SIZE];
    bool will_sync;
    download_done *done;
    void *owner;
    uint64_t asked, received, awaited;
    unsigned ranges, ranges_arrived;
    struct evbuffer *arrived;
    bool asking, working, resumed;
    atomic_bool stopped;
    GError *error;
    struct deferred_call step;

    /* Only the worker thread uses these while `working` is set. */
    EVP_MD_CTX *hash;
    struct evbuffer *writing;
    unsigned ranges_writing;
    uint64_t written;
    GError *work_error;
};

static void advance(void *owner);

struct downloader *downloader_new(struct files_environment *env, struct blobs *blobs,
                                  struct cache *cache, struct transfer_client *client) {
    struct downloader *downloader = g_new(struct downloader, 1);
    *downloader = (struct downloader){
        env, blobs, cache, client, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        0};
    return downloader;
}

void downloader_free(struct downloader *downloader) {
    g_assert(g_hash_table_size(downloader->links) == 0 && downloader->ranges == 0);
    g_hash_table_unref(downloader->links);
    g_free(downloader);
}

static void give_up(struct blob_download *download, GError *error) {
    if (download->error)
        g_error_free(error);
    else
        download->error = error;
    download->stopped = true;
    if (download->asking)
        g_queue_remove(&download->link->asking, download);
    download->asking = false;
    transfer_client_forget(download->downloader->client, download->origin.link, download);
    workers_defer(download->downloader->env->workers, &download->step, advance, download);
}

static size_t range_at(const struct blob_download *download, uint64_t offset) {
    return MIN(download->blob.size - offset, (uint64_t)RANGE_BYTES_MAX);
}

static void on_range(void *owner, enum reply_status status, struct evbuffer *payload) {
    struct blob_download *download = owner;
    size_t size = range_at(download, download->received);
    if (status != REPLY_OK || evbuffer_get_length(payload) != size) {
        GError *error = NULL;
        reply_fail(status == REPLY_OK ? REPLY_MISSING : status, "a file", &error);
        give_up(download, error);
        return;
    }
    download->downloader->env->counters.bytes_received += size;
    download->received += size;
    download->ranges_arrived++;
    evbuffer_add_buffer(download->arrived, payload);
    workers_defer(download->downloader->env->workers, &download->step, advance, download);
}

static void ask_for_more(struct downloader *downloader, struct download_link *link) {
    while (link->asking.head && link->ranges < LINK_RANGES_MAX &&
           (link->ranges == 0 || downloader->ranges < ALL_RANGES_MAX)) {
        struct blob_download *download = g_queue_pop_head(&link->asking);
        struct frame request = {
            .kind = FRAME_RANGE,
            .job = download->origin.job,
            .blob = download->blob.id,
            .offset = download->asked,
            .size = range_at(download, download->asked),
        };
        download->asked += request.size;
        download->ranges++, link->ranges++, downloader->ranges++;
        download->asking = download->asked < download->blob.size;
        if (download->asking)
            g_queue_push_tail(&link->asking, download);
        transfer_client_ask(downloader->client, link->id, &request, on_range, download);
    }
}

static void return_ranges(struct blob_download *download, unsigned count) {
    g_assert(count <= download->ranges && download->ranges <= download->link->ranges &&
             download->link->ranges <= download->downloader->ranges);
    download->ranges -= count;
    download->link->ranges -= count;
    download->downloader->ranges -= count;
    ask_for_more(download->downloader, download->link);
}

static void set_awaited(struct blob_download *download, uint64_t bytes) {
    cache_add_awaited(download->downloader->cache, (int64_t)bytes - (int64_t)download->awaited);
    download->awaited = bytes;
}

static void end_work(struct blob_download *download) {
    download->working = false;
    set_awaited(download, download->blob.size - download->written);
    if (download->work_error)
        give_up(download, g_steal_pointer(&download->work_error));
}

static void hash_part(void *owner) {
    struct blob_download *download = owner;
    int file = file_copy_resume(download->downloader->blobs, &download->stopped, download->name,
                                download->blob.size, download->hash, &download->written,
                                &download->work_error);
    disk_close(&file);
}

static void on_part_hashed(void *owner) {
    struct blob_download *download = owner;
    end_work(download);
    download->asked = download->received = download->written;
    download->resumed = download->written > 0;
    download->asking = !download->error && download->asked < download->blob.size;
    if (download->asking)
        g_queue_push_tail(&download->link->asking, download);
    ask_for_more(download->downloader, download->link);
    advance(download);
}

static void begin(struct blob_download *download) {
    download->written = 0;
    download->working = true;
    workers_run(download->downloader->env->workers, WORK_LONG, hash_part, on_part_hashed, download);
}

static void write_ranges(void *owner) {
    struct blob_download *download = owner;
    struct blobs *blobs = download->downloader->blobs;
    struct disk_gauge *gauge = gauge_for(&blobs->gauge, download->blob.size);
    CLOSING int file = openat(blobs->cache, download->name, O_WRONLY | O_APPEND | O_CLOEXEC);
    uint8_t *buffer = bulk_scratch();
    for (int size; (size = evbuffer_remove(download->writing, buffer, BULK_STEP_BYTES)) > 0;) {
        if (file < 0 || !bulk_write(gauge, file, (struct bytes){buffer, size})) {
            files_fail_on_disk(&download->work_error, "cannot write to the file store");
            return;
        }
        EVP_DigestUpdate(download->hash, buffer, size);
        download->written += size;
    }
    if (download->will_sync)
        disk_start_writeback(file);
}

static void on_ranges_written(void *owner) {
    struct blob_download *download = owner;
    end_work(download);
    return_ranges(download, download->ranges_writing);
    advance(download);
}

static void finish_and_free(struct blob_download *download) {
    struct downloader *downloader = download->downloader;
    struct download_link *link = download->link;
    workers_cancel(downloader->env->workers, &download->step);
    return_ranges(download, download->ranges);
    set_awaited(download, 0);
    if (--link->downloads == 0)
        g_hash_table_remove(downloader->links, &link->id);
    download->done(download->owner, download->error);
    g_clear_error(&download->error);
    evbuffer_free(download->arrived);
    evbuffer_free(download->writing);
    EVP_MD_CTX_free(download->hash);
    g_free(download);
}

static void check_hash(struct blob_download *download) {
    struct id digest = hash_finish(download->hash);
    if (id_equal(&digest, &download->blob.id)) {
        finish_and_free(download);
        return;
    }
    download->downloader->env->counters.files_corrupt++;
    bool deleted = unlinkat(download->downloader->blobs->cache, download->name, 0) == 0;
    /* The fault may lie in the part that was here before, so this sender gets a clean start. */
    if (download->resumed && deleted) {
        begin(download);
        return;
    }
    files_fail(&download->error, FILES_ERROR_INVALID, "a file does not match its hash");
    finish_and_free(download);
}

static void advance(void *owner) {
    struct blob_download *download = owner;
    if (download->working)
        return;
    if (download->error) {
        finish_and_free(download);
    } else if (download->ranges_arrived > 0) {
        download->working = true;
        download->ranges_writing = download->ranges_arrived;
        download->ranges_arrived = 0;
        evbuffer_add_buffer(download->writing, download->arrived);
        workers_run(download->downloader->env->workers, WORK_QUICK, write_ranges, on_ranges_written,
                    download);
    } else if (download->written == download->blob.size) {
        check_hash(download);
    }
}

struct blob_download *download_start(struct downloader *downloader,
                                     const struct file_origin *origin, const struct blob *blob,
                                     bool will_sync, download_done *done, void *owner) {
    struct download_link *link = g_hash_table_lookup(downloader->links, &origin->link);
    if (!link) {
        link = g_new(struct download_link, 1);
        *link = (struct download_link){.id = origin->link};
        g_hash_table_insert(downloader->links, &link->id, link);
    }
    link->downloads++;
    struct blob_download *download = g_new(struct blob_download, 1);
    *download = (struct blob_download){
        .downloader = downloader,
        .link = link,
        .origin = *origin,
        .blob = *blob,
        .will_sync = will_sync,
        .done = done,
        .owner = owner,
        .arrived = evbuffer_new(),
        .writing = evbuffer_new(),
        .hash = hash_new(),
    };
    blob_name(&(struct blob_key){origin->buyer, blob->id}, download->name);
    set_awaited(download, blob->size);
    begin(download);
    return download;
}

void download_stop(struct blob_download *download) {
    give_up(download, g_error_new_literal(FILES_ERROR, FILES_ERROR_BROKEN, "no longer wanted"));
}

uint64_t download_done_bytes(const struct blob_download *download) {
    return download->received;
}
