#include "emulator/virtual/holdings.h"

#include "emulator/virtual/cache.h"
#include "emulator/virtual/task_files.h"

/* What a keeper has collected has no keeper and no run here. */
struct holding {
    struct id job;
    struct public_key keeper;
    uint32_t run;
    struct cached_blob *cached;
};

static void store(struct node *node, const struct blob *blob) {
    struct cached_blob *cached = cache_use(node, blob);
    cache_add_every_chunk(cached);
    cache_release(node, cached);
}

void holdings_note_made(struct node *node, const struct task_files *files) {
    if (files->outputs.size > 0)
        store(node, &files->outputs);
    if (files->temporaries.size > 0)
        store(node, &files->temporaries);
}

static bool has_owner(const struct holding *holding, const struct holding *owner) {
    return holding->run == owner->run && id_equal(&holding->job, &owner->job) &&
           public_key_equal(&holding->keeper, &owner->keeper);
}

/* Saying it twice holds it twice, and one release ends both. */
static void hold(struct node *node, struct holding holding, const struct blob *blob) {
    struct node_files *files = node_files(node);
    if (!files->holdings)
        files->holdings = g_array_new(false, false, sizeof holding);
    holding.cached = cache_use(node, blob);
    g_array_append_val(files->holdings, holding);
}

static void release(struct node *node, struct holding owner) {
    GArray *holdings = node->files ? node->files->holdings : NULL;
    for (unsigned i = holdings ? holdings->len : 0; i-- > 0;) {
        struct holding *holding = &g_array_index(holdings, struct holding, i);
        if (!has_owner(holding, &owner))
            continue;
        cache_release_and_delete(node, holding->cached);
        g_array_remove_index_fast(holdings, i);
    }
}

void holdings_note_collected(struct node *node, const struct id *job,
                             const struct blob *temporaries) {
    hold(node, (struct holding){.job = *job}, temporaries);
    store(node, temporaries);
}

static void on_claim(struct node *node, const struct claim_row *claim) {
    struct holding holding = {claim->job, claim->keeper, claim->run, NULL};
    if (claim->closed) {
        release(node, holding);
    } else if (claim->result.held_bytes > 0) {
        struct task_files files = task_files_of(&claim->job, claim->task, &claim->result);
        hold(node, holding, &files.temporaries);
    }
}

void holdings_on_row_committed(struct node *node, const struct row *row) {
    if (row->kind == ROW_CLAIM)
        on_claim(node, &row->claim);
    else if (row->kind == ROW_JOB && row->job.progress.state != JOB_OPEN)
        release(node, (struct holding){.job = row->job.id});
}

void holdings_lose(struct node *node) {
    GArray *holdings = node->files ? node->files->holdings : NULL;
    for (unsigned i = 0; holdings && i < holdings->len; i++) {
        struct cached_blob *cached = g_array_index(holdings, struct holding, i).cached;
        if (!cached->download)
            cache_lose_every_chunk(cached);
    }
}
