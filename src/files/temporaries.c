#include "files/temporaries.h"

#include "files/package/manifest.h"
#include "files/parts.h"
#include "util/alarm.h"

/* How often unneeded temporaries are deleted, and ended jobs are looked for. */
#define REVIEW_US (250 * MILLISECOND_US)

struct claim_name {
    struct public_key keeper;
    struct id job;
    uint32_t run;
};

struct holding {
    struct claim_name name;
    GPtrArray *blobs; /* Of struct held_blob. */
    struct pins pins; /* So that no sweep takes them, in whichever folder they are. */
};

struct held_blob {
    struct blob_key key;
    uint64_t size;
    struct id job; /* That made or held it last. */
    unsigned holdings;
    bool is_unneeded; /* It is in `unneeded`, or is being deleted. */
    bool is_gone;
};

struct temporaries {
    struct files *files;
    GTree *holdings, *blobs;
    GPtrArray *unneeded;
    GPtrArray *deleting; /* NULL unless another thread is at it. */
    GTree *copies;       /* From a job to a GHashTable, from `made` to a retrieval. */
    struct alarm review;
};

static void review_soon(struct temporaries *temporaries) {
    if (!alarm_is_set(&temporaries->review))
        alarm_set(&temporaries->review, REVIEW_US);
}

/* The tree has just been written or the peer is starting, so this may be done on the loop. */
static void load_temporaries(struct result_contents *contents, const struct files *files,
                             const struct public_key *buyer, const struct result *result) {
    if (!manifest_read(result, &contents->manifest, NULL) ||
        !contents_load_temporaries(contents, &files->blobs, buyer, NULL))
        tree_clear(&contents->temporaries);
}

static void offer(const struct files_environment *env, const struct file_origin *origin,
                  struct blob blob) {
    swarm_share(env->host.swarm(env->host_context),
                &(struct fetch_request){FETCH_FROM_PARTNERS, origin->link, origin->job,
                                        origin->buyer, blob});
}

/* A seller's holdings. */

static struct held_blob *note_blob(struct temporaries *temporaries, const struct id *job,
                                   const struct blob_key *key, uint64_t size) {
    struct held_blob *blob = g_tree_lookup(temporaries->blobs, key);
    if (!blob) {
        blob = g_memdup2(&(struct held_blob){.key = *key, .size = size}, sizeof *blob);
        g_tree_insert(temporaries->blobs, &blob->key, blob);
    }
    blob->job = *job;
    return blob;
}

static void delete_if_unheld(struct temporaries *temporaries, struct held_blob *blob) {
    if (blob->holdings > 0 || blob->is_unneeded)
        return;
    blob->is_unneeded = true;
    g_ptr_array_add(temporaries->unneeded, blob);
    review_soon(temporaries);
}

void temporaries_offer(struct temporaries *temporaries, const struct file_origin *origin,
                       const struct result *result) {
    const struct files *files = temporaries->files;
    if (result->held_bytes == 0 || files->env.closing)
        return;
    CLEARING_CONTENTS struct result_contents contents = {0};
    load_temporaries(&contents, files, &origin->buyer, result);
    for (uint32_t i = 0; i < contents.temporaries.blob_count; i++) {
        struct blob blob = contents.temporaries.blobs[i];
        struct blob_key key = {origin->buyer, blob.id};
        delete_if_unheld(temporaries, note_blob(temporaries, &origin->job, &key, blob.size));
        /* A keeper serves its own seller's temporaries as it does outputs. */
        if (origin->link >= LINK_FIRST)
            offer(&files->env, origin, blob);
    }
}

static void hold_blob(struct temporaries *temporaries, struct holding *holding,
                      const struct blob_key *key, uint64_t size) {
    struct held_blob *blob = note_blob(temporaries, &holding->name.job, key, size);
    blob->holdings++;
    pins_add(&holding->pins, key);
    g_ptr_array_add(holding->blobs, blob);
}

static void hold(struct temporaries *temporaries, const struct claim_name *name,
                 const struct claim_row *claim) {
    struct public_key buyer;
    struct terms terms;
    if (!call_read(claim->call, &buyer, &terms))
        return;
    CLEARING_CONTENTS struct result_contents contents = {0};
    load_temporaries(&contents, temporaries->files, &buyer, &claim->result);
    struct holding *holding = g_new(struct holding, 1);
    *holding = (struct holding){*name, g_ptr_array_new(), {temporaries->files->blobs.pins, NULL}};
    g_tree_insert(temporaries->holdings, &holding->name, holding);
    if (contents.manifest.temporaries.stored)
        pins_add(&holding->pins, &(struct blob_key){buyer, contents.manifest.temporaries.blob.id});
    for (uint32_t i = 0; i < contents.temporaries.blob_count; i++)
        hold_blob(temporaries, holding, &(struct blob_key){buyer, contents.temporaries.blobs[i].id},
                  contents.temporaries.blobs[i].size);
}

static void release(struct temporaries *temporaries, const struct holding *holding) {
    for (guint i = 0; i < holding->blobs->len; i++) {
        struct held_blob *blob = holding->blobs->pdata[i];
        blob->holdings--;
        delete_if_unheld(temporaries, blob);
    }
    g_tree_remove(temporaries->holdings, &holding->name);
}

void temporaries_note_claim(struct temporaries *temporaries, const struct claim_row *claim) {
    struct claim_name name = {claim->keeper, claim->job, claim->run};
    const struct holding *holding = g_tree_lookup(temporaries->holdings, &name);
    if (holding && claim->closed)
        release(temporaries, holding);
    else if (!holding && !claim->closed && claim->result.held_bytes > 0)
        hold(temporaries, &name, claim);
}

void temporaries_offer_again(const struct temporaries *temporaries, link_id link,
                             const struct public_key *keeper) {
    for (GTreeNode *node =
             g_tree_lower_bound(temporaries->holdings, &(struct claim_name){.keeper = *keeper});
         node && public_key_equal(g_tree_node_key(node), keeper); node = g_tree_node_next(node)) {
        const struct holding *holding = g_tree_node_value(node);
        for (guint i = 0; i < holding->blobs->len; i++) {
            const struct held_blob *blob = holding->blobs->pdata[i];
            offer(&temporaries->files->env,
                  &(struct file_origin){link, holding->name.job, blob->key.buyer, true},
                  (struct blob){blob->key.id, blob->size});
        }
    }
}

/* A blob that a run or a new holding has pinned stays. */
static void delete_blobs(void *owner) {
    const struct temporaries *temporaries = owner;
    struct blobs *blobs = &temporaries->files->blobs;
    for (guint i = 0; i < temporaries->deleting->len && !blobs->closing; i++) {
        struct held_blob *blob = temporaries->deleting->pdata[i];
        blob->is_gone = blobs_drop(blobs, &blob->key, blobs->held, INT64_MAX) ||
                        blobs_find(blobs, &blob->key, &(uint64_t){0}) != blobs->held;
    }
}

static void on_deleted(void *owner) {
    struct temporaries *temporaries = owner;
    const struct files_environment *env = &temporaries->files->env;
    g_autoptr(GPtrArray) tried = g_steal_pointer(&temporaries->deleting);
    for (guint i = 0; i < tried->len && !env->closing; i++) {
        struct held_blob *blob = tried->pdata[i];
        if (blob->holdings > 0) {
            blob->is_unneeded = false;
        } else if (blob->is_gone) {
            swarm_withdraw(env->host.swarm(env->host_context), &blob->job, &blob->key.id);
            g_tree_remove(temporaries->blobs, &blob->key);
        } else {
            g_ptr_array_add(temporaries->unneeded, blob);
        }
    }
    if (temporaries->unneeded->len > 0)
        review_soon(temporaries);
}

/* A keeper's copies. */

void temporaries_keep_copy(struct temporaries *temporaries, const struct copy_name *name,
                           struct retrieval *retrieval) {
    GHashTable *copies = g_tree_lookup(temporaries->copies, &name->job);
    if (!copies) {
        copies = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                       (GDestroyNotify)retrieval_free);
        g_tree_insert(temporaries->copies, g_memdup2(&name->job, sizeof name->job), copies);
    }
    g_hash_table_replace(copies, g_memdup2(&name->made, sizeof name->made), retrieval);
    review_soon(temporaries);
}

bool temporaries_has_copy(const struct temporaries *temporaries, const struct copy_name *name) {
    GHashTable *copies = g_tree_lookup(temporaries->copies, &name->job);
    return copies && g_hash_table_contains(copies, &name->made);
}

static void drop_copies_of_ended_jobs(struct temporaries *temporaries) {
    const struct files_environment *env = &temporaries->files->env;
    for (GTreeNode *node = g_tree_node_first(temporaries->copies); node;) {
        struct id job = *(const struct id *)g_tree_node_key(node);
        if (env->host.keeps_open(env->host_context, &job))
            review_soon(temporaries);
        else
            g_tree_remove(temporaries->copies, &job);
        node = g_tree_upper_bound(temporaries->copies, &job);
    }
}

static void review(void *owner) {
    struct temporaries *temporaries = owner;
    if (temporaries->files->env.closing)
        return;
    drop_copies_of_ended_jobs(temporaries);
    for (guint i = temporaries->unneeded->len; i-- > 0;) {
        struct held_blob *blob = temporaries->unneeded->pdata[i];
        blob->is_unneeded = blob->holdings == 0;
        if (!blob->is_unneeded)
            g_ptr_array_remove_index_fast(temporaries->unneeded, i);
    }
    if (temporaries->deleting || temporaries->unneeded->len == 0)
        return;
    temporaries->deleting = temporaries->unneeded;
    temporaries->unneeded = g_ptr_array_new();
    workers_run(temporaries->files->env.workers, WORK_LONG, delete_blobs, on_deleted, temporaries);
}

static int claim_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct claim_name));
}

static void free_holding(void *item) {
    g_autofree struct holding *holding = item;
    pins_clear(&holding->pins);
    g_ptr_array_unref(holding->blobs);
}

struct temporaries *temporaries_new(struct files *files) {
    struct temporaries *temporaries = g_new(struct temporaries, 1);
    *temporaries = (struct temporaries){
        .files = files,
        .holdings = g_tree_new_full(claim_order, NULL, NULL, free_holding),
        .blobs = g_tree_new_full(blob_key_order, NULL, NULL, g_free),
        .unneeded = g_ptr_array_new(),
        .copies = g_tree_new_full(id_order, NULL, g_free, (GDestroyNotify)g_hash_table_unref),
    };
    alarm_init(&temporaries->review, files->env.base, review, temporaries);
    return temporaries;
}

void temporaries_free(struct temporaries *temporaries) {
    alarm_clear(&temporaries->review);
    g_tree_unref(temporaries->copies);
    g_tree_unref(temporaries->holdings);
    g_tree_unref(temporaries->blobs);
    g_ptr_array_unref(temporaries->unneeded);
    g_free(temporaries);
}
