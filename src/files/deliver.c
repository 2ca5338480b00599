/* Sending a result to its job's URL. */
#include "files/package/manifest.h"
#include "files/store/disk.h"
#include "files/transfer/package_cache.h"
#include "files/url/http.h"

#include <inttypes.h>

struct result_delivery {
    struct files *files;
    char *url;
    struct public_key buyer;
    uint32_t task;
    uint64_t number;
    struct result result; /* Owns its manifest. */
    struct package_hold hold;
    deliver_done *done;
    void *owner;
    GError *error;
};

struct file_upload {
    struct http *http;
    const struct tree_entry *entry;
    int file; /* -1 for inline content. */
    uint64_t sent;
};

static size_t give_bytes(char *buffer, size_t one, size_t capacity, void *owner) {
    (void)one;
    struct file_upload *upload = owner;
    const struct tree_entry *entry = upload->entry;
    size_t size = MIN(capacity, entry->size - upload->sent);
    if (upload->file < 0 && size > 0)
        memcpy(buffer, entry->data + upload->sent, size);
    else if (disk_read(upload->file, buffer, size, entry->offset + upload->sent) != (ssize_t)size)
        return CURL_READFUNC_ABORT;
    upload->sent += size;
    return size;
}

static size_t discard(char *data, size_t one, size_t size, void *unused) {
    (void)data, (void)one, (void)unused;
    return size;
}

static bool attempt(void *owner, GError **error) {
    struct file_upload *upload = owner;
    upload->sent = 0;
    return http_perform(upload->http, error);
}

/* The path goes before the query, which may hold a token. */
static char *url_for(const struct result_delivery *delivery, const char *folder, const char *path) {
    size_t end = strcspn(delivery->url, "?#");
    g_autofree char *escaped = g_uri_escape_string(path, "/", false);
    return g_strdup_printf("%.*s%s%" PRIu64 "/%s%s%s", (int)end, delivery->url,
                           end > 0 && delivery->url[end - 1] == '/' ? "" : "/", delivery->number,
                           folder, escaped, delivery->url + end);
}

static bool put(struct result_delivery *delivery, struct http *http, const char *folder,
                const struct tree_entry *entry, const struct blob *blob) {
    CLOSING int file = -1;
    if (blob && (file = blobs_open(http->blobs, &(struct blob_key){delivery->buyer, blob->id},
                                   &delivery->error)) < 0)
        return false;
    g_autofree char *url = url_for(delivery, folder, entry->path);
    struct file_upload upload = {http, entry, file, 0};
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    curl_easy_setopt(http->curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)entry->size);
    curl_easy_setopt(http->curl, CURLOPT_READDATA, &upload);
    return http_persist(http, attempt, &upload, &delivery->error);
}

/* stdout goes last, so a receiver that sees it has the whole result. */
static bool put_all(struct result_delivery *delivery, struct http *http,
                    const struct result_contents *contents) {
    for (uint32_t i = 0; i < contents->tree.entry_count; i++) {
        const struct tree_entry *entry = &contents->tree.entries[i];
        if (entry->kind == ENTRY_FILE &&
            !put(delivery, http, "files/", entry, tree_blob_of(&contents->tree, entry)))
            return false;
    }
    for (int stream = STREAM_COUNT - 1; stream >= 0; stream--) {
        const struct blob *blob;
        struct tree_entry entry = manifest_stream_entry(&contents->manifest, stream, &blob);
        if (!put(delivery, http, "", &entry, blob))
            return false;
    }
    return true;
}

static void deliver(void *owner) {
    struct result_delivery *delivery = owner;
    const struct blobs *blobs = &delivery->files->blobs;
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, blobs, &delivery->buyer, &delivery->result, &delivery->error))
        return;
    struct http http;
    http_open(&http, blobs, NULL);
    /* Otherwise each file waits a second for a server that ignores the question. */
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    curl_easy_setopt(http.curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(http.curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(http.curl, CURLOPT_READFUNCTION, give_bytes);
    curl_easy_setopt(http.curl, CURLOPT_WRITEFUNCTION, discard);
    put_all(delivery, &http, &contents);
    http_close(&http);
    curl_slist_free_all(headers);
}

static void finish(void *owner) {
    struct result_delivery *delivery = owner;
    if (!delivery->files->quiet)
        delivery->done(delivery->owner, delivery->error);
    package_hold_clear(&delivery->hold);
    g_clear_error(&delivery->error);
    g_free((void *)delivery->result.manifest.data);
    g_free(delivery->url);
    g_free(delivery);
}

static void on_package(void *owner, const GError *error) {
    struct result_delivery *delivery = owner;
    if (error) {
        delivery->error = g_error_copy(error);
        finish(delivery);
        return;
    }
    delivery->number = recipe_task_number(delivery->hold.package->recipe, delivery->task);
    workers_run(delivery->files->workers, WORK_WEB, deliver, finish, delivery);
}

void files_deliver(struct files *files, const char *url, const struct call *call, uint32_t task,
                   const struct result *result, deliver_done *done, void *owner) {
    struct result_delivery *delivery = g_new(struct result_delivery, 1);
    *delivery = (struct result_delivery){
        .files = files,
        .url = g_strdup(url),
        .buyer = call->buyer,
        .task = task,
        .result = *result,
        .done = done,
        .owner = owner,
    };
    delivery->result.manifest.data = g_memdup2(result->manifest.data, result->manifest.size);
    struct file_origin origin = origin_of(LINK_SELF, call);
    package_hold(&delivery->hold, files, &origin, &call->terms.package, on_package, delivery);
}
