#include "job/path.h"

#include <glib.h>
#include <string.h>

char *path_inside(const char *path) {
    if (*path == '/')
        return NULL;
    g_autoptr(GString) clean = g_string_sized_new(strlen(path));
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.')
            return NULL;
        if (length > 1 || *path != '.') {
            if (clean->len > 0)
                g_string_append_c(clean, '/');
            g_string_append_len(clean, path, (gssize)length);
        }
        path += length + strspn(path + length, "/");
    }
    return clean->len > 0 ? g_string_free(g_steal_pointer(&clean), false) : g_strdup(".");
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
