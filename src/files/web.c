#include "files/web.h"

#include "files/disk.h"
#include "files/guard.h"
#include "files/hash.h"
#include "files/http.h"

#include <fcntl.h>
#include <unistd.h>

enum { REDIRECTS_MAX = 10 };

struct web_get {
    struct files *files;
    char *url;
    char **allowed;
    struct blob_key key;
    bool check_hash;
    uint64_t bytes_max;
    web_get_done *done;
    void *owner;
    atomic_bool stopped;
    struct blob content;
    GError *error;

    /* Only while the worker runs. */
    struct http http;
    int file;
    EVP_MD_CTX *hash;
    bool guarded; /* The last address tried was refused. */
    GError *write_error;
};

static char *current_host(CURL *curl) {
    const char *url = NULL;
    char *host = NULL;
    CURLU *parts = curl_url();
    curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &url);
    if (url && curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parts, CURLUPART_HOST, &host, 0);
    curl_url_cleanup(parts);
    return host;
}

/* libcurl asks for every address that it connects to, after name lookups and redirects. */
static curl_socket_t open_socket(void *owner, curlsocktype purpose, struct curl_sockaddr *to) {
    (void)purpose;
    struct web_get *get = owner;
    char *host = current_host(get->http.curl);
    get->guarded = !guard_allows((const char *const *)get->allowed, host, &to->addr);
    curl_free(host);
    return get->guarded ? CURL_SOCKET_BAD
                        : socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

static size_t take_bytes(char *data, size_t one, size_t size, void *owner) {
    (void)one;
    struct web_get *get = owner;
    if (size > get->bytes_max - get->content.size)
        return files_fail(&get->write_error, FILES_ERROR_INVALID, "too large; ask for --storage");
    if (size > blobs_room(&get->files->blobs))
        return files_fail(&get->write_error, FILES_ERROR_NO_ROOM, "the disk is too full");
    if (!disk_write(get->file, (struct bytes){(const uint8_t *)data, size}))
        return files_fail_on_disk(&get->write_error, "cannot write to the file store");
    EVP_DigestUpdate(get->hash, data, size);
    get->content.size += size;
    return size;
}

static bool attempt(void *owner, GError **error) {
    struct web_get *get = owner;
    g_autoptr(GError) failure = NULL;
    get->content.size = 0;
    get->guarded = false;
    if (ftruncate(get->file, 0) != 0)
        return files_fail_on_disk(error, "cannot write to the file store");
    bool got = http_perform(&get->http, &failure);
    get->content.id = hash_finish(get->hash);
    if (got)
        return !get->check_hash || id_equal(&get->content.id, &get->key.id) ||
               files_fail(error, FILES_ERROR_INVALID, "wrong SHA-256");
    long last_status = 0;
    curl_easy_getinfo(get->http.curl, CURLINFO_RESPONSE_CODE, &last_status);
    if (get->guarded && last_status / 100 != 2 && last_status < 400)
        return files_fail(error, FILES_ERROR_INVALID, "the seller refuses a non-public address");
    g_propagate_error(error, get->write_error ? g_steal_pointer(&get->write_error)
                                              : g_steal_pointer(&failure));
    return false;
}

static bool fetch_into_file(struct web_get *get) {
    http_open(&get->http, &get->files->blobs, &get->stopped);
    CURL *curl = get->http.curl;
    curl_easy_setopt(curl, CURLOPT_URL, get->url);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)REDIRECTS_MAX);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, get);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, get);
    bool got = http_persist(&get->http, attempt, get, &get->error);
    http_close(&get->http);
    return got;
}

/* Other sellers would fare no better, so this is the job's failure unless we stopped it. */
static void blame_url(struct web_get *get) {
    g_autoptr(GError) cause = g_steal_pointer(&get->error);
    bool unreachable = cause->code == FILES_ERROR_BROKEN &&
                       blobs_carry_on(&get->files->blobs, &get->stopped, NULL);
    files_fail(&get->error, unreachable ? FILES_ERROR_INVALID : cause->code, "%s: %s",
               cause->message, get->url);
}

/* The file is written in new/, so that cache/ never has a name without its right content. */
static void download(void *owner) {
    struct web_get *get = owner;
    struct blobs *blobs = &get->files->blobs;
    char temporary[BLOB_NAME_SIZE], name[BLOB_NAME_SIZE];
    g_snprintf(temporary, sizeof temporary, "%" G_GUINT64_FORMAT, (guint64)++blobs->serial);
    get->hash = hash_new();
    get->file = openat(blobs->fresh, temporary, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (get->file >= 0 && !fetch_into_file(get))
        blame_url(get);
    else if (get->file < 0 ||
             renameat(blobs->fresh, temporary, blobs->cache, blob_name(&get->key, name)) != 0)
        files_fail_on_disk(&get->error, "cannot write to the file store");
    unlinkat(blobs->fresh, temporary, 0);
    disk_close(&get->file);
    EVP_MD_CTX_free(get->hash);
}

static void on_downloaded(void *owner) {
    struct web_get *get = owner;
    get->done(get->owner, &get->content, get->error);
    g_clear_error(&get->error);
    g_strfreev(get->allowed);
    g_free(get->url);
    g_free(get);
}

struct web_get *web_get_start(struct files *files, const char *url, const struct blob_key *key,
                              bool check_hash, uint64_t bytes_max, web_get_done *done,
                              void *owner) {
    struct web_get *get = g_new(struct web_get, 1);
    *get = (struct web_get){
        .files = files,
        .url = g_strdup(url),
        .allowed = g_strdupv((char **)files->settings.url_allowed),
        .key = *key,
        .check_hash = check_hash,
        .bytes_max = bytes_max,
        .done = done,
        .owner = owner,
    };
    workers_run(files->workers, PACE_WEB, download, on_downloaded, get);
    return get;
}

void web_get_stop(struct web_get *get) {
    get->stopped = true;
}
