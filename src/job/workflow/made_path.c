#include "job/workflow/made_path.h"

#include "job/path.h"

#include <string.h>

const char *made_path_place(const struct task_input *input, const char *made) {
    if (!input->path)
        return NULL;
    if (!input->place)
        return strcmp(input->path, made) == 0 ? "" : NULL;
    if (!path_covers(input->path, made))
        return NULL;
    /* An input's place is the last parts of its path, so the parts before those are dropped. */
    size_t depth = path_depth(input->path);
    size_t dropped = depth - MIN(depth, path_depth(input->place));
    const char *place = made + path_head_length(made, dropped);
    return *place ? place + (*place == '/') : ".";
}

char *made_path_of(const char *dir, const char *path) {
    return !*dir                    ? g_strdup(path)
           : strcmp(path, ".") == 0 ? g_strdup(dir)
                                    : g_strconcat(dir, "/", path, NULL);
}
