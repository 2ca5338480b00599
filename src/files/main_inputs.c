#include "files/main_inputs.h"

#include "files/parts.h"
#include "files/store/cache.h"
#include "files/store/hash.h"
#include "files/transfer/package_cache.h"
#include "job/template.h"

enum {
    URL_BYTES_GUESS = 16 << 20,
    /* For filling in the templates of all tasks. A job that needs more gets no main inputs. */
    FILLING_BUDGET = 1 << 30,
};

struct weighed_input {
    input_key key;
    uint64_t bytes;
};

struct input_search {
    struct files *files;
    ticket ticket;
    main_inputs_found *found;
    void *owner;
    uint32_t task_count;
    struct package_hold hold;
    struct recipe_step step; /* The one being searched. A plain job counts as one. */
    GPtrArray *templates;    /* Of its sources that have a placeholder. It ends with NULL. */
    int64_t budget;
    struct weighed_input *sources; /* Beside the package's, each filled in on first use. */
    input_key *keys;
};

/* NULL if the task is faulty, or the search has to give up. */
static char **sources_of(struct input_search *search, uint32_t task) {
    struct template_filler filler = template_filler_for(search->step.recipe, task);
    if (search->budget < 0 || !blobs_may_continue(&search->files->blobs, NULL, NULL))
        return NULL;
    search->budget -= filler.budget;
    char **sources = template_fill_list(&filler, (char **)search->templates->pdata, NULL);
    search->budget += filler.budget - search->templates->len;
    return sources;
}

/* A column of file names can name the same file in every row. */
static GHashTable *find_common_sources(struct input_search *search) {
    GHashTable *common = NULL;
    for (uint32_t task = 0;
         task < search->step.recipe->task_count && (!common || g_hash_table_size(common)); task++) {
        g_auto(GStrv) sources = sources_of(search, task);
        g_autoptr(GHashTable) before = common;
        common = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        for (char **source = sources; source && *source; source++)
            if (!before || g_hash_table_contains(before, *source))
                g_hash_table_add(common, g_strdup(*source));
    }
    return common;
}

/* A folder counts with all its bytes, and goes by the blob of its largest file. */
static struct weighed_input weigh_local(struct input_search *search, const char *name) {
    const struct package *package = search->hold.package;
    const struct package_source *source = package_find_source(package, name);
    if (!source)
        return (struct weighed_input){0};
    struct weighed_input *input = &search->sources[source - package->sources];
    if (input->bytes > 0)
        return *input;
    uint64_t largest = 0;
    input->bytes = 1;
    for (uint32_t i = source->first; i < source->first + source->count; i++) {
        const struct tree_entry *entry = &package->tree.entries[i];
        const struct blob *blob = tree_blob_of(&package->tree, entry);
        input->bytes += blob ? entry->size : 0;
        if (blob && entry->size > largest) {
            largest = entry->size;
            input->key = input_key_read(blob->id.bytes);
        }
    }
    return *input;
}

static struct weighed_input weigh(struct input_search *search, const char *source) {
    struct task_input input;
    struct weighed_input weighed = {0};
    struct id id;
    bool parsed = task_input_parse(source, &input, NULL);
    if (parsed && input.is_url) {
        if (!(input.sha256 && id_from_text(input.sha256, &id)))
            id = hash_of((struct bytes){(const uint8_t *)source, strlen(source)});
        weighed = (struct weighed_input){input_key_read(id.bytes), URL_BYTES_GUESS};
    } else if (parsed) {
        task_input_start_at(&input, search->step.dir);
        weighed = weigh_local(search, input.source);
    }
    task_input_clear(&input);
    return weighed;
}

static void list_templates(struct input_search *search) {
    const struct recipe *recipe = search->step.recipe;
    g_ptr_array_set_size(search->templates, 0);
    for (char **input = recipe->inputs; *input; input++)
        if (template_varies(recipe, *input))
            g_ptr_array_add(search->templates, *input);
    if (recipe->stdin_source && template_varies(recipe, recipe->stdin_source))
        g_ptr_array_add(search->templates, recipe->stdin_source);
    g_ptr_array_add(search->templates, NULL);
}

static void search_step(struct input_search *search, struct recipe_step step) {
    if (!recipe_inputs_vary(step.recipe))
        return;
    search->step = step;
    list_templates(search);
    g_autoptr(GHashTable) common = find_common_sources(search);
    for (uint32_t task = 0; task < step.recipe->task_count; task++) {
        g_auto(GStrv) sources = sources_of(search, task);
        struct weighed_input largest = {0};
        for (char **source = sources; source && *source; source++) {
            struct weighed_input input =
                g_hash_table_contains(common, *source) ? largest : weigh(search, *source);
            largest = input.bytes > largest.bytes ? input : largest;
        }
        search->keys[step.first_task + task] = largest.key;
    }
}

static void find_keys(void *owner) {
    struct input_search *search = owner;
    struct recipe *recipe = search->hold.package->recipe;
    search->sources = g_new0(struct weighed_input, search->hold.package->source_count);
    search->keys = g_new0(input_key, search->task_count);
    if (recipe->step_count == 0)
        search_step(search, (struct recipe_step){.dir = "", .recipe = recipe});
    for (uint32_t i = 0; i < recipe->step_count; i++)
        search_step(search, recipe->steps[i]);
    if (search->budget < 0 || !search->step.recipe)
        g_clear_pointer(&search->keys, g_free);
}

static void finish_and_free(void *owner) {
    g_autofree struct input_search *search = owner;
    if (!search->files->env.closed)
        search->found(search->owner, search->ticket, search->keys);
    package_hold_clear(&search->hold);
    g_clear_pointer(&search->templates, g_ptr_array_unref);
    g_free(search->sources);
    g_free(search->keys);
}

static void on_package(void *owner, const GError *error) {
    struct input_search *search = owner;
    const struct recipe *recipe = error ? NULL : search->hold.package->recipe;
    if (!recipe || recipe->task_count != search->task_count || !recipe_inputs_vary(recipe) ||
        search->files->env.closing) {
        finish_and_free(search);
        return;
    }
    search->templates = g_ptr_array_new();
    workers_run(search->files->env.workers, WORK_LONG, find_keys, finish_and_free, search);
}

void files_find_main_inputs(struct files *files, ticket number, const struct call *call,
                            main_inputs_found *found, void *owner) {
    struct input_search *search = g_new(struct input_search, 1);
    *search = (struct input_search){.files = files,
                                    .ticket = number,
                                    .found = found,
                                    .owner = owner,
                                    .task_count = call->terms.task_count,
                                    .budget = FILLING_BUDGET};
    struct file_origin origin = origin_of(LINK_SELF, call);
    package_hold(&search->hold, files->packages, &origin, &call->terms.package, on_package, search);
}

size_t files_list_cached(struct files *files, const struct public_key *buyer, uint8_t *keys,
                         size_t capacity) {
    return cache_list(files->cache, buyer, sizeof(input_key), keys, capacity);
}
