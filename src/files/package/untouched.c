#include "files/package/untouched.h"

#include <fcntl.h>

#define VARIANT_TYPE G_VARIANT_TYPE("a(aytxx)")

struct untouched_input {
    guint64 inode;
    gint64 date_wall_us;
    gint64 size; /* Some tools put back the date of a file that they change. */
};

struct untouched {
    GHashTable *inputs; /* By path, since a file that was moved keeps its date. */
};

struct untouched *untouched_new(void) {
    struct untouched *untouched = g_new(struct untouched, 1);
    untouched->inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return untouched;
}

void untouched_free(struct untouched *untouched) {
    if (untouched)
        g_hash_table_unref(untouched->inputs);
    g_free(untouched);
}

/* Takes over `path`, and returns whether it is new. */
static bool add(struct untouched *untouched, char *path, struct untouched_input input) {
    return g_hash_table_insert(untouched->inputs, path, g_memdup2(&input, sizeof input));
}

GVariant *untouched_to_variant(const struct untouched *untouched) {
    GVariantBuilder inputs;
    g_variant_builder_init(&inputs, VARIANT_TYPE);
    GHashTableIter each;
    g_hash_table_iter_init(&each, untouched->inputs);
    for (void *path, *value; g_hash_table_iter_next(&each, &path, &value);) {
        const struct untouched_input *input = value;
        g_variant_builder_add(&inputs, "(^aytxx)", path, input->inode, input->date_wall_us,
                              input->size);
    }
    return g_variant_builder_end(&inputs);
}

struct untouched *untouched_from_variant(GVariant *variant) {
    if (!g_variant_is_of_type(variant, VARIANT_TYPE))
        return NULL;
    struct untouched *untouched = untouched_new();
    GVariantIter each;
    g_variant_iter_init(&each, variant);
    char *path;
    for (struct untouched_input input; g_variant_iter_next(&each, "(^aytxx)", &path, &input.inode,
                                                           &input.date_wall_us, &input.size);)
        add(untouched, path, input);
    return untouched;
}

static int64_t date_of(const struct stat *status) {
    return (int64_t)((uint64_t)status->st_mtim.tv_sec * SECOND_US + status->st_mtim.tv_nsec / 1000);
}

void untouched_note(struct untouched *untouched, int folder, const char *path) {
    g_autofree char *rest = g_strdup(path);
    struct stat status;
    while (fstatat(folder, rest, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           add(untouched, g_strdup(rest),
               (struct untouched_input){status.st_ino, date_of(&status), status.st_size}) &&
           strchr(rest, '/'))
        *strrchr(rest, '/') = '\0';
}

bool untouched_has(const struct untouched *untouched, const char *path, const struct stat *status) {
    const struct untouched_input *input =
        untouched ? g_hash_table_lookup(untouched->inputs, path) : NULL;
    return input && input->inode == status->st_ino &&
           (S_ISDIR(status->st_mode) ||
            (date_of(status) == input->date_wall_us && status->st_size == input->size));
}
