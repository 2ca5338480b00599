#include "support.h"

#include <ftw.h>
#include <glib/gstdio.h>

int enter_scratch(void **state) {
    g_autofree char *folder = g_dir_make_tmp("souk-job-XXXXXX", NULL);
    *state = ontology_load(NULL, NULL);
    return folder && *state ? g_chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int leave_scratch(void **state) {
    vocabulary_free(*state);
    g_autofree char *folder = g_get_current_dir();
    return strstr(folder, "souk-job-") ? nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : -1;
}

void write_file(const char *path, const char *text, int mode) {
    g_autofree char *parent = g_path_get_dirname(path);
    assert_int_equal(g_mkdir_with_parents(parent, 0700), 0);
    assert_true(g_file_set_contents(path, text, -1, NULL));
    assert_int_equal(g_chmod(path, mode), 0);
}

json_t *parse(const char *text) {
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "`", '"');
    json_t *json = json_loads(quoted, JSON_DECODE_ANY, NULL);
    if (!json)
        fail_msg("the test's own JSON is wrong: %s", text);
    return json;
}

void assert_refused(const char *label, GError *error, const char *part) {
    if (!error || !strstr(error->message, part))
        fail_msg("%s: got \"%s\", want \"%s\"", label, error ? error->message : "success", part);
    g_clear_error(&error);
}

static bool holds(const json_t *actual, json_t *expected) {
    if (!json_is_object(expected))
        return json_is_null(expected) ? !actual : json_equal(actual, expected);
    const char *key;
    json_t *value;
    json_object_foreach(expected, key, value) {
        if (!holds(json_object_get(actual, key), value))
            return false;
    }
    return true;
}

void assert_holds(const char *label, const json_t *actual, const char *expected) {
    g_autoptr(json_t) wanted = parse(expected);
    g_autofree char *shown = json_dumps(actual, JSON_ENCODE_ANY);
    if (!holds(actual, wanted))
        fail_msg("%s:\n got %s\nwant %s", label, shown ? shown : "nothing", expected);
}

json_t *preview_of(const struct vocabulary *vocabulary, json_t *json, GError **error) {
    g_autofree char *folder = g_get_current_dir();
    if (json_is_object(json) && !json_object_get(json, "folder"))
        json_object_set_new(json, "folder", json_string(folder));
    struct job *job = json ? job_from_json(vocabulary, json, NOW_WALL_US, error) : NULL;
    json_t *preview = job ? job_preview(job) : NULL;
    job_free(job);
    json_decref(json);
    return preview;
}

json_t *load_inline(const char *text, GError **error) {
    (void)error;
    return parse(text);
}

void check_examples(const struct vocabulary *vocabulary, const struct example *examples,
                    size_t count, json_t *(*load)(const char *text, GError **error)) {
    for (const struct example *example = examples; example < examples + count; example++) {
        GError *error = NULL;
        g_autoptr(json_t) preview = preview_of(vocabulary, load(example->text, &error), &error);
        if (example->expected[0] != '{')
            assert_refused(example->text, error, example->expected);
        else if (error)
            fail_msg("%s: %s", example->text, error->message);
        else
            assert_holds(example->text, preview, example->expected);
    }
}
