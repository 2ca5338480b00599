#include "reuse/matching.h"

#include "market/task_graph.h"
#include "reuse/digest.h"

/* The new job's tasks that have one outline. */
struct outline {
    struct id id;
    uint32_t first_task; /* A result must be good enough for its terms. */
    uint32_t unmatched;
    uint32_t unready; /* Those of them that wait for another task to be matched. */
};

/* Tasks and results that have one key, and have yet to meet. One of the queues is empty. */
struct key_queues {
    struct id key;
    GQueue tasks;
    GQueue results; /* Of struct result, each with its manifest after it. */
};

struct new_task {
    struct outline *outline; /* NULL if it can match nothing. */
    struct id own;
};

struct matching {
    const struct task_graph *graph;
    struct task_keys *keys;
    result_taker *take;
    void *owner;
    struct new_task *tasks;
    uint32_t *unmet; /* For each node, how many of its needs are not matched. */
    GArray *ready;   /* Nodes whose last need has just been. */
    GHashTable *programs, *outlines, *queues;
    GHashTable *offered; /* See is_new. */
    uint32_t queued_tasks;
};

static bool has_requirement(struct bytes requirements, const struct requirement *wanted) {
    for (struct wire wire = wire_reader(requirements); !wire.failed && !wire_complete(&wire);) {
        struct requirement had = {0};
        wire_requirement(&wire, &had);
        if (had.negated == wanted->negated && g_str_equal(had.field, wanted->field) &&
            g_str_equal(had.value, wanted->value))
            return true;
    }
    return false;
}

bool terms_vouch_for(const struct terms *earlier, const struct terms *wanted) {
    for (struct wire wire = wire_reader(wanted->requirements); !wire_complete(&wire);) {
        struct requirement requirement = {0};
        wire_requirement(&wire, &requirement);
        if (wire.failed || !has_requirement(earlier->requirements, &requirement))
            return false;
    }
    bool needs_agreement = wanted->award == AWARD_QUORUM && wanted->award_count > 1;
    return (earlier->award == AWARD_QUORUM || !needs_agreement) &&
           earlier->award_count >= wanted->award_count &&
           terms_winners_max(earlier) >= terms_winners_max(wanted);
}

static void free_queues(void *item) {
    struct key_queues *queues = item;
    g_queue_clear(&queues->tasks);
    g_queue_clear_full(&queues->results, g_free);
    g_free(queues);
}

static struct key_queues *queues_of(struct matching *matching, const struct id *key) {
    struct key_queues *queues = g_hash_table_lookup(matching->queues, key);
    if (!queues) {
        queues = g_new0(struct key_queues, 1);
        queues->key = *key;
        g_hash_table_add(matching->queues, queues);
    }
    return queues;
}

static void release_dependants(struct matching *matching, uint32_t node) {
    struct graph_edges dependants = task_graph_dependants(matching->graph, node);
    for (uint32_t i = 0; i < dependants.count; i++)
        if (--matching->unmet[dependants.items[i].node] == 0)
            g_array_append_vals(matching->ready, &(uint32_t){dependants.items[i].node}, 1);
}

static void match_queues(struct matching *matching, struct key_queues *queues) {
    while (queues->tasks.head && queues->results.head) {
        g_autofree struct result *result = g_queue_pop_head(&queues->results);
        uint32_t task = GPOINTER_TO_UINT(g_queue_peek_head(&queues->tasks));
        if (!matching->take(matching->owner, task, result))
            continue;
        g_queue_pop_head(&queues->tasks);
        matching->queued_tasks--;
        matching->tasks[task].outline->unmatched--;
        task_keys_set_made(matching->keys, task, result->made);
        release_dependants(matching, task);
    }
    if (!queues->tasks.head && !queues->results.head)
        g_hash_table_remove(matching->queues, queues);
}

static void queue_ready_tasks(struct matching *matching) {
    for (guint i = 0; i < matching->ready->len; i++) {
        uint32_t node = g_array_index(matching->ready, uint32_t, i);
        if (task_graph_is_join(matching->graph, node)) {
            release_dependants(matching, node);
        } else if (matching->tasks[node].outline) {
            struct id key = task_keys_finish(matching->keys, node, &matching->tasks[node].own);
            struct key_queues *queues = queues_of(matching, &key);
            g_queue_push_tail(&queues->tasks, GUINT_TO_POINTER(node));
            matching->queued_tasks++;
            matching->tasks[node].outline->unready--;
            match_queues(matching, queues);
        }
    }
    g_array_set_size(matching->ready, 0);
}

static void add_task(struct matching *matching, uint32_t task) {
    struct id id;
    if (!task_keys_outline(matching->keys, task, &id) ||
        !task_keys_own(matching->keys, &matching->tasks[task].own))
        return;
    struct outline *outline = g_hash_table_lookup(matching->outlines, &id);
    if (outline) {
        struct terms first = task_keys_terms(matching->keys, outline->first_task),
                     own = task_keys_terms(matching->keys, task);
        if (!terms_vouch_for(&first, &own))
            return;
    } else {
        outline = g_memdup2(&(struct outline){.id = id, .first_task = task}, sizeof *outline);
        g_hash_table_add(matching->outlines, outline);
        const char *program = task_keys_program(matching->keys);
        if (!matching_has_program(matching, program))
            g_hash_table_add(matching->programs, g_strdup(program));
    }
    outline->unmatched++;
    outline->unready++;
    matching->tasks[task].outline = outline;
}

struct matching *matching_new(const struct keyed_job *job, result_taker *take, void *owner) {
    const struct task_graph *graph = job->package->recipe->graph;
    struct matching *matching = g_new(struct matching, 1);
    *matching = (struct matching){
        .graph = graph,
        .keys = task_keys_new(job),
        .take = take,
        .owner = owner,
        .tasks = g_new0(struct new_task, graph->task_count),
        .unmet = g_new(uint32_t, graph->node_count),
        .ready = g_array_new(false, false, sizeof(uint32_t)),
        .programs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .outlines = digest_table_new(g_free),
        .queues = digest_table_new(free_queues),
        .offered = digest_table_new(g_free),
    };
    for (uint32_t node = 0; node < graph->node_count; node++) {
        if (!task_graph_is_join(graph, node) && blobs_may_continue(job->blobs, NULL, NULL))
            add_task(matching, node);
        if ((matching->unmet[node] = task_graph_needs(graph, node).count) == 0)
            g_array_append_val(matching->ready, node);
    }
    queue_ready_tasks(matching);
    return matching;
}

void matching_free(struct matching *matching) {
    task_keys_free(matching->keys);
    g_free(matching->tasks);
    g_free(matching->unmet);
    g_array_unref(matching->ready);
    g_hash_table_unref(matching->programs);
    g_hash_table_unref(matching->outlines);
    g_hash_table_unref(matching->queues);
    g_hash_table_unref(matching->offered);
    g_free(matching);
}

bool matching_is_open(const struct matching *matching) {
    return matching->queued_tasks > 0;
}

bool matching_has_program(const struct matching *matching, const char *program) {
    return g_hash_table_contains(matching->programs, program);
}

/* A result is also offered by each job that has reused it. It counts once, so that two tasks with
 * one key, which may be meant to differ, never take the same. Its times tell it from another. */
static bool is_new(struct matching *matching, const struct id *key, const struct result *result) {
    g_autoptr(GByteArray) digest = g_byte_array_new();
    digest_id(digest, key);
    digest_number(digest, (uint64_t)result->run_us);
    digest_number(digest, (uint64_t)result->cpu_us);
    g_byte_array_append(digest, result->manifest.data, result->manifest.size);
    struct id id = digest_finish(digest);
    return g_hash_table_add(matching->offered, g_memdup2(&id, sizeof id));
}

static struct result *copy_result(const struct result *result) {
    struct result *copy = g_malloc(sizeof *copy + result->manifest.size);
    *copy = *result;
    if (result->manifest.size > 0)
        copy->manifest.data = memcpy(copy + 1, result->manifest.data, result->manifest.size);
    return copy;
}

void matching_offer(struct matching *matching, struct task_keys *keys, uint32_t task,
                    const struct result *result) {
    struct id id;
    const struct outline *outline =
        task_keys_outline(keys, task, &id) ? g_hash_table_lookup(matching->outlines, &id) : NULL;
    if (!outline || outline->unmatched == 0)
        return;
    struct terms earlier = task_keys_terms(keys, task),
                 wanted = task_keys_terms(matching->keys, outline->first_task);
    if (!terms_vouch_for(&earlier, &wanted) || !task_keys_own(keys, &id))
        return;
    struct id key = task_keys_finish(keys, task, &id);
    bool may_be_taken = outline->unready > 0 || g_hash_table_contains(matching->queues, &key);
    if (!may_be_taken || !is_new(matching, &key, result))
        return;
    struct key_queues *queues = queues_of(matching, &key);
    g_queue_push_tail(&queues->results, copy_result(result));
    match_queues(matching, queues);
    queue_ready_tasks(matching);
}
