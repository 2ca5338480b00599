#include "files/package/result_check.h"

#include "files/package/declared_outputs.h"

/* Many entries can name one blob, so a small result could otherwise fill the buyer's folder. */
static bool has_overlap(const struct tree *tree) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < tree->entry_count; i++)
        bytes += tree->entries[i].size;
    return bytes > tree->blob_bytes + TREE_INLINE_BYTES_MAX;
}

static bool check_sizes(const struct result *result, const struct result_contents *contents,
                        GError **error) {
    if (result->file_bytes != manifest_stored_bytes(&contents->manifest) +
                                  contents->tree.blob_bytes + contents->checkpoint.blob_bytes ||
        result->held_bytes != contents->temporaries.blob_bytes)
        return files_fail(error, FILES_ERROR_INVALID, "its size is misstated");
    return (!has_overlap(&contents->tree) && !has_overlap(&contents->temporaries) &&
            !has_overlap(&contents->checkpoint)) ||
           files_fail(error, FILES_ERROR_INVALID, "its files overlap");
}

static bool check_checkpoint(const struct result *result, const struct result_contents *contents,
                             GError **error) {
    uint64_t entries = contents->checkpoint.entry_count;
    return (result->has_checkpoint == manifest_has_checkpoint(&contents->manifest) &&
            result->has_checkpoint == (entries > 0) &&
            !(result->has_checkpoint && result_succeeded(result)) &&
            data_ref_size(&contents->manifest.checkpoint_ages) == entries * AGE_BYTES) ||
           files_fail(error, FILES_ERROR_INVALID, "its checkpoint is misstated");
}

static bool check_declared(const struct result *result, const struct result_contents *contents,
                           const struct task *task, GError **error) {
    if (!declared_check(task->outputs, &contents->tree, error) ||
        !declared_check(task->checkpoints, &contents->checkpoint, error))
        return false;
    if (!result_succeeded(result))
        return data_ref_size(&contents->manifest.temporaries) == 0 ||
               files_fail(error, FILES_ERROR_INVALID, "it failed, and yet has temporaries");
    if (!declared_check(task->temporaries, &contents->temporaries, error))
        return false;
    const char *missing = declared_missing(task->outputs, &contents->tree, NULL);
    if (!missing)
        missing = declared_missing(task->temporaries, &contents->temporaries, &contents->tree);
    return !missing ||
           files_fail(error, FILES_ERROR_INVALID, "it claims success without '%s'", missing);
}

bool result_check(const struct result *result, const struct result_contents *contents,
                  const struct recipe *recipe, uint32_t task, GError **error) {
    const struct recipe *own = recipe_of_task(recipe, task, NULL);
    const struct manifest *manifest = &contents->manifest;
    bool has_made = result_succeeded(result) && recipe->graph;
    bool has_files = data_ref_size(&manifest->tree) > 0 ||
                     data_ref_size(&manifest->temporaries) > 0 || result->has_checkpoint;
    bool owes_files = result_succeeded(result) && (own->outputs[0] || own->temporaries[0]);
    bool expands = has_files || owes_files || (has_made && recipe_names_streams(own));
    struct task expanded = {0};
    if (!check_sizes(result, contents, error) || !check_checkpoint(result, contents, error))
        return false;
    if (expands && !recipe_expand_files(recipe, task, &expanded, NULL))
        return files_fail(error, FILES_ERROR_INVALID, "its task cannot have run");
    bool is_sound = !expands || check_declared(result, contents, &expanded, error);
    uint64_t made = has_made ? manifest_made(manifest, expanded.stream_names) : 0;
    task_clear(&expanded);
    return is_sound && (result->made == made ||
                        files_fail(error, FILES_ERROR_INVALID, "its digest is misstated"));
}
