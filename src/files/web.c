#include "files/web.h"

#include "files/disk.h"
#include "files/guard.h"
#include "files/http.h"
#include "files/pump.h"

#include <fcntl.h>
#include <unistd.h>

enum { REDIRECTS_MAX = 10, HEADWAY_BYTES_MIN = 64 * 1024 };
enum { STATUS_PARTIAL = 206, STATUS_BAD_RANGE = 416 };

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
    struct blob content; /* What the file holds so far. */
    uint64_t bytes_received;
    GError *error;

    /* Only while the worker runs. */
    struct http http;
    int file;
    EVP_MD_CTX *hash;
    uint64_t furthest;    /* The most that the file has held. */
    char *tag, *last_tag; /* The strong ETag of what it holds, and of the last reply; or NULL. */
    uint64_t whole_size;  /* By the last reply's Content-Range; 0 if it does not say. */
    bool guarded;         /* The last address tried was refused. */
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
    if (get->content.size + size > get->bytes_max)
        return files_fail(&get->write_error, FILES_ERROR_INVALID, "too large; ask for --storage");
    if (!blobs_make_room(&get->files->blobs, size))
        return files_fail(&get->write_error, FILES_ERROR_NO_ROOM, "the disk is too full");
    if (!disk_write(get->file, (struct bytes){(const uint8_t *)data, size}))
        return files_fail_on_disk(&get->write_error, "cannot write to the file store");
    EVP_DigestUpdate(get->hash, data, size);
    get->content.size += size;
    get->bytes_received += size;
    return size;
}

/* What follows `start` in `line`, without blanks around it; or NULL. */
static char *text_after(char *line, const char *start) {
    size_t length = strlen(start);
    return g_ascii_strncasecmp(line, start, length) == 0 ? g_strstrip(line + length) : NULL;
}

static size_t take_header(char *data, size_t one, size_t size, void *owner) {
    (void)one;
    struct web_get *get = owner;
    g_autofree char *line = g_strndup(data, size);
    const char *tag = text_after(line, "ETag:"), *range = text_after(line, "Content-Range:");
    if (tag || g_str_has_prefix(line, "HTTP/"))
        g_clear_pointer(&get->last_tag, g_free);
    if (tag && *tag == '"')
        get->last_tag = g_strdup(tag);
    if (range && strchr(range, '/'))
        get->whole_size = g_ascii_strtoull(strchr(range, '/') + 1, NULL, 10);
    return size;
}

static long last_status(const struct web_get *get) {
    long status = 0;
    curl_easy_getinfo(get->http.curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool has_right_hash(struct web_get *get) {
    g_autoptr(EVP_MD_CTX) so_far = EVP_MD_CTX_new();
    EVP_MD_CTX_copy_ex(so_far, get->hash);
    get->content.id = hash_finish(so_far);
    return !get->check_hash || id_equal(&get->content.id, &get->key.id);
}

/* Asks for what follows the file's content, and appends it. */
static bool request_rest(struct web_get *get, GError **error) {
    g_autoptr(GError) failure = NULL;
    get->guarded = false;
    get->whole_size = 0;
    g_clear_pointer(&get->last_tag, g_free);
    curl_easy_setopt(get->http.curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)get->content.size);
    bool answered = http_perform(&get->http, &failure);
    /* A server may send less than the rest, and call that a success. */
    if (answered && get->content.size < get->whole_size)
        return files_fail(error, FILES_ERROR_BROKEN, "the server sent only a part");
    if (answered)
        return has_right_hash(get) || files_fail(error, FILES_ERROR_INVALID, "wrong SHA-256");
    if (get->guarded && last_status(get) / 100 != 2 && last_status(get) < 400)
        return files_fail(error, FILES_ERROR_INVALID, "the seller refuses a non-public address");
    g_propagate_error(error, get->write_error ? g_steal_pointer(&get->write_error)
                                              : g_steal_pointer(&failure));
    return false;
}

static bool request_whole(struct web_get *get, GError **error) {
    hash_finish(get->hash);
    get->content.size = 0;
    if (ftruncate(get->file, 0) != 0)
        return files_fail_on_disk(error, "cannot write to the file store");
    bool got = request_rest(get, error);
    g_free(get->tag);
    get->tag = g_steal_pointer(&get->last_tag);
    return got;
}

/* Parts are joined only if a hash or a tag can show that they are of one file. */
static bool can_resume(const struct web_get *get) {
    return get->content.size > 0 && (get->check_hash || get->tag);
}

/* After request_rest: whether the server sends no parts, or this part does not fit. */
static bool must_start_over(const struct web_get *get, const GError *failure) {
    long status = last_status(get);
    if (status != STATUS_PARTIAL)
        return status / 100 == 2 || status == STATUS_BAD_RANGE;
    return get->check_hash ? failure && failure->code == FILES_ERROR_INVALID
                           : g_strcmp0(get->tag, get->last_tag) != 0;
}

static bool attempt(void *owner, GError **error) {
    struct web_get *get = owner;
    g_autoptr(GError) failure = NULL;
    bool resumed = can_resume(get);
    if (resumed)
        request_rest(get, &failure);
    if (!resumed || must_start_over(get, failure)) {
        g_clear_error(&failure);
        request_whole(get, &failure);
    }
    get->http.made_headway =
        can_resume(get) && get->content.size >= get->furthest + HEADWAY_BYTES_MIN;
    get->furthest = MAX(get->furthest, get->content.size);
    if (!failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static void fetch_into_file(struct web_get *get) {
    http_open(&get->http, &get->files->blobs, &get->stopped);
    CURL *curl = get->http.curl;
    curl_easy_setopt(curl, CURLOPT_URL, get->url);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)REDIRECTS_MAX);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, get);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, get);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, get);
    http_persist(&get->http, attempt, get, &get->error);
    http_close(&get->http);
    g_free(get->tag);
    g_free(get->last_tag);
}

/* Other sellers would fare no better, so this is the job's failure unless we stopped it. */
static void blame_url(struct web_get *get) {
    g_autoptr(GError) cause = g_steal_pointer(&get->error);
    bool unreachable = cause->code == FILES_ERROR_BROKEN &&
                       blobs_carry_on(&get->files->blobs, &get->stopped, NULL);
    files_fail(&get->error, unreachable ? FILES_ERROR_INVALID : cause->code, "%s: %s",
               cause->message, get->url);
}

/* With a hash, what an earlier download left is continued, or may turn out to be whole. */
static void download(void *owner) {
    struct web_get *get = owner;
    struct blobs *blobs = &get->files->blobs;
    char name[BLOB_NAME_SIZE];
    blob_name(&get->key, name);
    g_autoptr(EVP_MD_CTX) hash = get->hash = hash_new();
    get->file = pump_resume(blobs, &get->stopped, name, get->check_hash ? BLOB_BYTES_MAX : 0, hash,
                            &get->content.size, &get->error);
    if (get->file >= 0 && !(get->check_hash && has_right_hash(get)))
        fetch_into_file(get);
    disk_close(&get->file);
    if (!get->error)
        return;
    if (!get->check_hash || get->error->code != FILES_ERROR_BROKEN)
        unlinkat(blobs->cache, name, 0);
    blame_url(get);
}

static void on_downloaded(void *owner) {
    struct web_get *get = owner;
    get->files->counters.bytes_downloaded += get->bytes_received;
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
