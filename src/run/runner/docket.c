#include "run/runner/docket.h"

#include <stdio.h>

/* The brief's plain fields as they lie in memory, and then what its pointers lead to. */
#define BRIEF_TYPE "(aya(ayay)aayayaayaayaayv)"

char *docket_path(const char *home, const char *name, const char *part) {
    return g_build_filename(home, DOCKETS, name, part, NULL);
}

bool docket_has(const char *home, const char *name, const char *part) {
    g_autofree char *path = docket_path(home, name, part);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

void docket_remove(const char *home, const char *name) {
    g_autofree char *folder = docket_path(home, name, NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *part; listing && (part = g_dir_read_name(listing));) {
        g_autofree char *path = docket_path(home, name, part);
        remove(path);
    }
    remove(folder);
}

static bool put(const char *home, const char *name, const char *part, const void *bytes,
                size_t size, GError **error) {
    g_autofree char *path = docket_path(home, name, part);
    return g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
                                    error);
}

static struct brief without_pointers(struct brief brief) {
    struct brief plain = {
        .call = {.id = brief.call.id, .terms = brief.call.terms},
        .run = brief.run,
        .task = brief.task,
        .order = brief.order,
        .settings = brief.settings,
    };
    plain.call.terms.requirements = (struct bytes){0};
    plain.settings.shares = NULL;
    plain.settings.gpus = NULL;
    return plain;
}

GBytes *brief_encode(const struct brief *brief) {
    const struct sandbox_settings *settings = &brief->settings;
    struct brief plain = without_pointers(*brief);
    GVariantBuilder shares;
    g_variant_builder_init(&shares, G_VARIANT_TYPE("a(ayay)"));
    for (size_t i = 0; i < settings->share_count; i++)
        g_variant_builder_add(&shares, "(^ay^ay)", settings->shares[i].name,
                              settings->shares[i].path);
    g_autoptr(GVariant) whole = g_variant_ref_sink(g_variant_new(
        "(@aya(ayay)@aay^ay^aay^aay^aayv)",
        g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, &plain, sizeof plain, 1), &shares,
        g_variant_new_bytestring_array(settings->gpus, (gssize)settings->gpu_count),
        brief->image ? brief->image : "", brief->required, brief->argv, brief->env,
        brief->gathering));
    return g_variant_get_data_as_bytes(whole);
}

static void *keep(struct brief *brief, void *memory) {
    g_ptr_array_add(brief->storage, memory);
    return memory;
}

/* The strings themselves stay in the file's bytes. */
static char **strings_at(struct brief *brief, GVariant *whole, size_t index, size_t *count) {
    g_autoptr(GVariant) list = g_variant_get_child_value(whole, index);
    return keep(brief, g_variant_get_bytestring_array(list, count));
}

static void read_shares(struct brief *brief, GVariant *list) {
    size_t count = brief->settings.share_count = g_variant_n_children(list);
    struct share *shares = keep(brief, g_new(struct share, count));
    for (size_t i = 0; i < count; i++)
        g_variant_get_child(list, i, "(^&ay^&ay)", &shares[i].name, &shares[i].path);
    brief->settings.shares = shares;
}

static bool decode(struct brief *brief, GVariant *whole) {
    g_autoptr(GVariant) plain = g_variant_get_child_value(whole, 0);
    g_autoptr(GVariant) shares = g_variant_get_child_value(whole, 1);
    if (g_variant_get_size(plain) != sizeof *brief)
        return false;
    GPtrArray *storage = brief->storage;
    g_variant_store(plain, brief);
    brief->storage = storage;
    read_shares(brief, shares);
    brief->settings.gpus =
        (const char *const *)strings_at(brief, whole, 2, &brief->settings.gpu_count);
    g_variant_get_child(whole, 3, "^&ay", &brief->image);
    brief->image = *brief->image ? brief->image : NULL;
    brief->required = strings_at(brief, whole, 4, NULL);
    brief->argv = strings_at(brief, whole, 5, NULL);
    brief->env = strings_at(brief, whole, 6, NULL);
    g_variant_get_child(whole, 7, "v", &brief->gathering);
    return brief->argv[0] != NULL;
}

void brief_clear(struct brief *brief) {
    g_clear_pointer(&brief->gathering, g_variant_unref);
    g_clear_pointer(&brief->storage, g_ptr_array_unref);
}

bool docket_put_brief(const char *home, const char *name, GBytes *encoded, GError **error) {
    g_autofree char *folder = docket_path(home, name, NULL);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return sandbox_fail(error, "cannot make %s", folder);
    return put(home, name, DOCKET_BRIEF, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded),
               error);
}

bool docket_get_brief(const char *home, const char *name, struct brief *brief, GError **error) {
    *brief = (struct brief){.storage = g_ptr_array_new_with_free_func(g_free)};
    g_autofree char *path = docket_path(home, name, DOCKET_BRIEF);
    char *bytes;
    size_t size;
    if (!g_file_get_contents(path, &bytes, &size, error))
        return false;
    g_autoptr(GVariant) whole = g_variant_ref_sink(g_variant_new_from_data(
        G_VARIANT_TYPE(BRIEF_TYPE), keep(brief, bytes), size, false, NULL, NULL));
    if (decode(brief, whole))
        return true;
    g_set_error(error, SANDBOX_ERROR, SANDBOX_ERROR_MACHINE,
                "the run's brief is damaged, or from another version of souk");
    return false;
}

bool docket_put_report(const char *home, const char *name, const struct report *report,
                       GError **error) {
    return put(home, name, DOCKET_REPORT, report, sizeof *report, error);
}

bool docket_get_report(const char *home, const char *name, struct report *report) {
    g_autofree char *path = docket_path(home, name, DOCKET_REPORT), *bytes = NULL;
    size_t size;
    if (!g_file_get_contents(path, &bytes, &size, NULL) || size != sizeof *report)
        return false;
    memcpy(report, bytes, size);
    return true;
}
