#include "job/path.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

static char *clean_path(const char *dir, const char *path, bool may_go_up) {
    if (*path == '/')
        return NULL;
    g_autoptr(GString) clean = g_string_sized_new(strlen(dir) + 1 + strlen(path));
    g_string_append(clean, dir);
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            if (!may_go_up || clean->len == 0)
                return NULL;
            const char *slash = memrchr(clean->str, '/', clean->len);
            g_string_truncate(clean, slash ? slash - clean->str : 0);
        } else if (length > 1 || *path != '.') {
            if (clean->len > 0)
                g_string_append_c(clean, '/');
            g_string_append_len(clean, path, (gssize)length);
        }
        path += length + strspn(path + length, "/");
    }
    return clean->len > 0 ? g_string_free(g_steal_pointer(&clean), false) : g_strdup(".");
}

char *path_inside(const char *path) {
    return clean_path("", path, false);
}

char *path_resolve(const char *dir, const char *path) {
    return clean_path(dir, path, true);
}

const char *path_below(const char *path, const char *folder) {
    size_t length = folder[1] ? strlen(folder) : 0;
    if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

char *path_from(const char *folder, const char *path) {
    const char *rest = path_below(path, folder);
    if (rest)
        return g_strdup(rest);
    g_autofree char *parent = g_path_get_dirname(folder), *onward = path_from(parent, path);
    return g_build_filename("..", onward, NULL);
}

const char *path_last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_url(const char *source) {
    size_t length = 0;
    while (g_ascii_isalnum(source[length]))
        length++;
    return length > 0 && strncmp(source + length, "://", 3) == 0;
}

size_t path_depth(const char *path) {
    size_t depth = strcmp(path, ".") != 0;
    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth;
}

size_t path_head_length(const char *path, size_t depth) {
    size_t length = 0;
    for (size_t i = 0; i < depth && path[length]; i++)
        length = strchrnul(path + length + (i > 0), '/') - path;
    return length;
}

bool path_is_glob(const char *pattern) {
    return strpbrk(pattern, "*?[") != NULL;
}

bool path_spells(const char *outer, const char *path) {
    size_t length = strlen(outer);
    return strcmp(outer, ".") == 0 ||
           (strncmp(outer, path, length) == 0 && (!path[length] || path[length] == '/'));
}

bool path_covers(const char *pattern, const char *path) {
    return path_spells(pattern, path) ||
           (path_is_glob(pattern) &&
            fnmatch(pattern, path, FNM_PATHNAME | FNM_PERIOD | FNM_LEADING_DIR) == 0);
}
