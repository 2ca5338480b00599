#include "files/package/declared_outputs.h"

#include "files/package/manifest.h"
#include "files/store/disk.h"
#include "job/path.h"
#include "job/recipe.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>

/* Links inside the working folder can make a glob's search endless. */
enum { SEARCH_STEPS_MAX = TREE_ENTRIES_MAX };

static bool is_everything(const char *pattern) {
    return *pattern == '\0' || strcmp(pattern, ".") == 0;
}

static bool glob_matches(const char *pattern, const char *path) {
    return fnmatch(pattern, path, FNM_PATHNAME | FNM_PERIOD) == 0;
}

struct glob_search {
    int folder;
    GPtrArray *found;
    unsigned steps;
};

/* `parts` is what remains of a pattern below `path`. A NULL `parts` takes every name there. */
static void search_below(struct glob_search *search, const char *path, char *const *parts) {
    CLOSING int folder =
        disk_open(search->folder, *path ? path : ".", O_RDONLY | O_DIRECTORY, RESOLVE_BENEATH);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : disk_list(folder);
    disk_close(&folder);
    for (unsigned i = 0; names && i < names->len && search->steps < SEARCH_STEPS_MAX; i++) {
        search->steps++;
        if (parts && !glob_matches(parts[0], names->pdata[i]))
            continue;
        g_autofree char *child = path_join(path, names->pdata[i]);
        if (parts && parts[1])
            search_below(search, child, parts + 1);
        else
            g_ptr_array_add(search->found, g_steal_pointer(&child));
    }
}

static void expand_pattern(struct glob_search *search, const char *pattern) {
    if (is_everything(pattern)) {
        search_below(search, "", NULL);
        return;
    }
    CLOSING int spelt =
        path_is_glob(pattern) ? disk_open(search->folder, pattern, O_PATH, RESOLVE_BENEATH) : -1;
    if (!path_is_glob(pattern) || spelt >= 0) {
        g_ptr_array_add(search->found, g_strdup(pattern));
        return;
    }
    g_auto(GStrv) parts = g_strsplit(pattern, "/", -1);
    search_below(search, "", parts);
}

static int compare_paths(const void *a, const void *b) {
    return path_order(*(char *const *)a, *(char *const *)b);
}

GPtrArray *declared_expand(char *const *patterns, int folder) {
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    struct glob_search search = {folder, found, 0};
    for (; *patterns; patterns++)
        expand_pattern(&search, *patterns);
    g_ptr_array_sort(found, compare_paths);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    const char *last = NULL;
    for (unsigned i = 0; i < found->len; i++) {
        const char *path = found->pdata[i];
        if (last && (strcmp(path, last) == 0 || path_is_below(path, last)))
            continue;
        g_ptr_array_add(paths, g_strdup(path));
        last = path;
    }
    return paths;
}

bool declared_covers(char *const *patterns, const char *path) {
    for (; *patterns; patterns++)
        if (is_everything(*patterns) || strcmp(*patterns, path) == 0 ||
            path_is_below(path, *patterns) ||
            fnmatch(*patterns, path, FNM_PATHNAME | FNM_PERIOD | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static bool has_match(const char *pattern, const struct tree *tree) {
    if (is_everything(pattern) || strcmp(pattern, "*") == 0 || outputs_find(tree, pattern))
        return true;
    for (uint32_t i = 0; path_is_glob(pattern) && i < tree->entry_count; i++)
        if (glob_matches(pattern, tree->entries[i].path))
            return true;
    return false;
}

const char *declared_missing(char *const *patterns, const struct tree *tree,
                             const struct tree *also) {
    if (outputs_are_changes(patterns))
        return NULL;
    for (; *patterns; patterns++)
        if (!has_match(*patterns, tree) && !(also && has_match(*patterns, also)))
            return *patterns;
    return NULL;
}

static bool is_declared(GHashTable *spelt, const GPtrArray *globs, const char *path) {
    if (g_hash_table_contains(spelt, path) ||
        (g_hash_table_contains(spelt, ".") && !strchr(path, '/')))
        return true;
    for (unsigned i = 0; i < globs->len; i++)
        if (glob_matches(globs->pdata[i], path))
            return true;
    return false;
}

/* `folders` holds those around the previous entry, outermost first, and is cut to this entry's. */
static bool follows_its_folder(GPtrArray *folders, const char *path) {
    while (folders->len > 0 && !path_is_below(path, folders->pdata[folders->len - 1]))
        g_ptr_array_set_size(folders, (int)folders->len - 1);
    return folders->len > 0 &&
           path + strlen(folders->pdata[folders->len - 1]) == strrchr(path, '/');
}

static const char *find_fault(const struct tree_entry *entry, const struct tree_entry *previous,
                              GPtrArray *folders, GHashTable *spelt, const GPtrArray *globs) {
    if (*entry->path == '\0' || (previous && path_order(previous->path, entry->path) >= 0))
        return "is out of order";
    if (previous && previous->kind != ENTRY_FOLDER && path_is_below(entry->path, previous->path))
        return "is inside a file or link";
    if (follows_its_folder(folders, entry->path))
        return entry->kind == ENTRY_LINK && !link_stays_inside(entry->path, entry->data)
                   ? "is a link out of the working folder"
                   : NULL;
    if (!is_declared(spelt, globs, entry->path))
        return "was not declared";
    /* A later job that takes this output as an input would follow it to any of the buyer's files.
     */
    return entry->kind == ENTRY_LINK ? "is a link" : NULL;
}

bool declared_check(char *const *patterns, const struct tree *tree, GError **error) {
    g_autoptr(GHashTable) spelt = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) globs = g_ptr_array_new();
    g_autoptr(GPtrArray) folders = g_ptr_array_new();
    for (; *patterns; patterns++) {
        g_hash_table_add(spelt, is_everything(*patterns) ? "." : *patterns);
        if (path_is_glob(*patterns))
            g_ptr_array_add(globs, *patterns);
    }
    for (uint32_t i = 0; i < tree->entry_count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        const char *fault = find_fault(entry, i > 0 ? entry - 1 : NULL, folders, spelt, globs);
        if (fault)
            return files_fail(error, FILES_ERROR_INVALID, "output '%s' %s", entry->path, fault);
        if (entry->kind == ENTRY_FOLDER)
            g_ptr_array_add(folders, (void *)entry->path);
    }
    return true;
}
