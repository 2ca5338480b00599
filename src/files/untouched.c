#include "files/untouched.h"

#include <fcntl.h>

enum { AGE_S = 4 };

struct untouched {
    time_t date;
    GHashTable *inodes; /* By path, since a file that was moved keeps its date. */
};

struct untouched *untouched_new(void) {
    struct untouched *untouched = g_new(struct untouched, 1);
    untouched->date = g_get_real_time() / SECOND_US - AGE_S;
    untouched->inodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return untouched;
}

void untouched_free(struct untouched *untouched) {
    if (untouched)
        g_hash_table_unref(untouched->inodes);
    g_free(untouched);
}

GVariant *untouched_to_variant(const struct untouched *untouched) {
    GVariantBuilder inodes;
    g_variant_builder_init(&inodes, G_VARIANT_TYPE("a(ayt)"));
    GHashTableIter each;
    g_hash_table_iter_init(&each, untouched->inodes);
    for (void *path, *inode; g_hash_table_iter_next(&each, &path, &inode);)
        g_variant_builder_add(&inodes, "(^ayt)", path, (guint64)(*(ino_t *)inode));
    return g_variant_new("(xa(ayt))", (gint64)untouched->date, &inodes);
}

struct untouched *untouched_from_variant(GVariant *variant) {
    struct untouched *untouched = untouched_new();
    g_autoptr(GVariantIter) each = NULL;
    gint64 date;
    g_variant_get(variant, "(xa(ayt))", &date, &each);
    untouched->date = date;
    char *path;
    for (guint64 inode; g_variant_iter_next(each, "(^ayt)", &path, &inode);)
        g_hash_table_insert(untouched->inodes, path, g_memdup2(&(ino_t){inode}, sizeof(ino_t)));
    return untouched;
}

int64_t untouched_date_wall_us(const struct untouched *untouched) {
    return untouched->date * SECOND_US;
}

void untouched_note(struct untouched *untouched, int folder, const char *path) {
    g_autofree char *rest = g_strdup(path);
    struct stat status;
    while (fstatat(folder, rest, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           g_hash_table_insert(untouched->inodes, g_strdup(rest),
                               g_memdup2(&status.st_ino, sizeof status.st_ino)) &&
           strchr(rest, '/'))
        *strrchr(rest, '/') = '\0';
}

bool untouched_has(const struct untouched *untouched, const char *path, const struct stat *status) {
    const ino_t *inode = untouched ? g_hash_table_lookup(untouched->inodes, path) : NULL;
    return inode && *inode == status->st_ino &&
           (S_ISDIR(status->st_mode) ||
            (status->st_mtim.tv_sec == untouched->date && status->st_mtim.tv_nsec == 0));
}
