#include "files/url/url_upload.h"

#include "files/package/manifest.h"
#include "files/store/disk.h"
#include "files/url/http.h"

struct result_upload {
    const char *url, *task_name;
    const struct public_key *buyer;
    GError **error;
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
static char *url_for(const struct result_upload *result, const char *folder, const char *path) {
    size_t end = strcspn(result->url, "?#");
    g_autofree char *whole = g_strconcat(result->task_name, "/", folder, path, NULL);
    g_autofree char *escaped = g_uri_escape_string(whole, "/", false);
    return g_strdup_printf("%.*s%s%s%s", (int)end, result->url,
                           end > 0 && result->url[end - 1] == '/' ? "" : "/", escaped,
                           result->url + end);
}

static bool put(struct result_upload *result, struct http *http, const char *folder,
                const struct tree_entry *entry, const struct blob *blob) {
    CLOSING int file = -1;
    if (blob && (file = blobs_open(http->blobs, &(struct blob_key){*result->buyer, blob->id},
                                   result->error)) < 0)
        return false;
    g_autofree char *url = url_for(result, folder, entry->path);
    struct file_upload upload = {http, entry, file, 0};
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    curl_easy_setopt(http->curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)entry->size);
    curl_easy_setopt(http->curl, CURLOPT_READDATA, &upload);
    return http_retry(http, attempt, &upload, result->error);
}

/* stdout goes last, so a receiver that sees it has the whole result. */
static bool put_all(struct result_upload *result, struct http *http,
                    const struct result_contents *contents) {
    for (uint32_t i = 0; i < contents->tree.entry_count; i++) {
        const struct tree_entry *entry = &contents->tree.entries[i];
        if (entry->kind == ENTRY_FILE &&
            !put(result, http, "files/", entry, tree_blob_of(&contents->tree, entry)))
            return false;
    }
    for (int stream = STREAM_COUNT - 1; stream >= 0; stream--) {
        const struct blob *blob;
        struct tree_entry entry = manifest_stream_entry(&contents->manifest, stream, &blob);
        if (!put(result, http, "", &entry, blob))
            return false;
    }
    return true;
}

bool url_upload_result(const struct blobs *blobs, const char *url, const char *task_name,
                       const struct public_key *buyer, const struct result *result,
                       GError **error) {
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, blobs, buyer, result, error))
        return false;
    struct http http;
    http_open(&http, blobs, NULL);
    /* Otherwise each file waits a second for a server that never says "100 Continue". */
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    curl_easy_setopt(http.curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(http.curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(http.curl, CURLOPT_READFUNCTION, give_bytes);
    curl_easy_setopt(http.curl, CURLOPT_WRITEFUNCTION, discard);
    bool sent = put_all(&(struct result_upload){url, task_name, buyer, error}, &http, &contents);
    http_close(&http);
    curl_slist_free_all(headers);
    return sent;
}
