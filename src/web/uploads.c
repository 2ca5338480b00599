/* A browser knows no paths, so dropped files are copied into a draft folder of the home, from
 * where they are submitted like any others. */
#include "files/tree.h"
#include "runner/folder.h"
#include "web/internal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define UPLOADS "uploads"

void uploads_clear(struct web *web) {
    g_autofree char *folder = g_build_filename(host_home(web->host), UPLOADS, NULL);
    folder_remove_tree(folder);
}

/* Answers and returns NULL if the draft's name, or the path in it, could lead elsewhere. */
static char *draft_folder(struct exchange *exchange) {
    if (path_is_plain(exchange->word) && strchr(exchange->word, '/') == NULL &&
        (exchange->rest == NULL || path_is_plain(exchange->rest)))
        return g_build_filename(host_home(exchange->host), UPLOADS, exchange->word, NULL);
    answer_problem(exchange, HTTP_BADREQUEST, "an upload's path must be relative, without '..'");
    return NULL;
}

/* A browser does not tell a file's mode either. */
static bool is_program(struct evbuffer *content) {
    char start[4] = {0};
    evbuffer_copyout(content, start, sizeof start);
    return memcmp(start, "#!", 2) == 0 || memcmp(start, "\177ELF", 4) == 0;
}

static bool write_part(const char *path, int64_t offset, struct evbuffer *content) {
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_mkdir_with_parents(parent, 0755) != 0)
        return false;
    int file = open(path, O_WRONLY | O_CLOEXEC | (offset == 0 ? O_CREAT | O_TRUNC : 0), 0600);
    if (file < 0)
        return false;
    bool written = lseek(file, offset, SEEK_SET) == offset &&
                   (offset > 0 || fchmod(file, is_program(content) ? 0755 : 0644) == 0);
    while (written && evbuffer_get_length(content) > 0)
        written = evbuffer_write(content, file) > 0;
    return close(file) == 0 && written;
}

void put_upload(struct exchange *exchange) {
    int64_t offset = 0;
    g_autofree char *folder = NULL;
    if (!exchange_number(exchange, "offset", INT64_MAX, &offset) ||
        (folder = draft_folder(exchange)) == NULL)
        return;
    g_autofree char *path = g_build_filename(folder, exchange->rest, NULL);
    g_autoptr(GError) error = NULL;
    if (write_part(path, offset, evhttp_request_get_input_buffer(exchange->request))) {
        answer_json(exchange, json_pack("{so}", "folder", bytes_to_json(folder)));
        return;
    }
    fail_with_errno(&error, "cannot store %s", exchange->rest);
    answer_outcome(exchange, error);
}

static void remove_draft(void *owner) {
    folder_remove_tree(((struct exchange *)owner)->state);
}

static void on_draft_removed(void *owner) {
    answer_outcome(owner, NULL);
}

void delete_upload(struct exchange *exchange) {
    char *folder = draft_folder(exchange);
    if (folder == NULL)
        return;
    exchange->state = folder;
    exchange->free_state = g_free;
    files_work(host_files(exchange->host), remove_draft, on_draft_removed, exchange);
}
