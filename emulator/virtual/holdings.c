#include "emulator/virtual/holdings.h"

#include "emulator/virtual/cache.h"
#include "emulator/virtual/manifest.h"

/* It is compared as bytes, and has no padding. */
struct holding_key {
    struct public_key keeper; /* All 0 for what this node has collected as a keeper. */
    struct id job;
    uint64_t number; /* The claim's run, or else the start of the blob's id. */
};

struct holding {
    struct holding_key key;
    struct public_key buyer;
    struct cached_blob *cached;
};

static int key_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct holding_key));
}

static GTree *holdings_of(const struct node *node) {
    return node->files ? node->files->holdings : NULL;
}

/* The holding at `at`, if its key starts with the same `size` bytes. */
static struct holding *holding_at(GTreeNode *at, const struct holding_key *key, size_t size) {
    return at && memcmp(g_tree_node_key(at), key, size) == 0 ? g_tree_node_value(at) : NULL;
}

static void store(struct node *node, const struct blob *blob) {
    struct cached_blob *cached = cache_use(node, blob);
    cache_add_every_chunk(cached);
    cache_release(node, cached);
}

static void hold(struct node *node, struct holding holding, const struct blob *blob) {
    struct node_files *files = node_files(node);
    if (!files->holdings)
        files->holdings = g_tree_new_full(key_order, NULL, NULL, g_free);
    if (g_tree_lookup(files->holdings, &holding.key))
        return;
    holding.cached = cache_use(node, blob);
    struct holding *kept = g_memdup2(&holding, sizeof holding);
    g_tree_insert(files->holdings, &kept->key, kept);
}

/* All whose keys start with the same `size` bytes. */
static void release(struct node *node, struct holding_key key, size_t size) {
    GTree *holdings = holdings_of(node);
    for (struct holding *holding;
         holdings && (holding = holding_at(g_tree_lower_bound(holdings, &key), &key, size));) {
        cache_release_and_delete(node, holding->cached);
        g_tree_remove(holdings, &holding->key);
    }
}

/* Sellers. */

void holdings_note_made(struct node *node, const struct run_request *run,
                        const struct result *result) {
    const struct call *call = run->call;
    struct made_files files = manifest_files(&call->id, run->task, result);
    if (files.outputs.size > 0)
        store(node, &files.outputs);
    if (files.temporaries.size > 0)
        store(node, &files.temporaries);
    /* A keeper serves its own seller's temporaries itself. */
    if (files.temporaries.size == 0 || run->keeper == LINK_SELF)
        return;
    swarm_share(peer_swarm(node_enter(node)),
                &(struct fetch_request){FETCH_FROM_PARTNERS, run->keeper, call->id, call->buyer,
                                        files.temporaries});
    node_leave(node);
}

void holdings_offer_again(struct node *node, link_id link, const struct public_key *keeper) {
    struct holding_key key = {.keeper = *keeper};
    GTreeNode *at = holdings_of(node) ? g_tree_lower_bound(holdings_of(node), &key) : NULL;
    for (const struct holding *holding; (holding = holding_at(at, &key, sizeof *keeper));
         at = g_tree_node_next(at))
        swarm_share(peer_swarm(node->peer),
                    &(struct fetch_request){FETCH_FROM_PARTNERS, link, holding->key.job,
                                            holding->buyer, holding->cached->blob});
}

static void on_claim(struct node *node, const struct claim_row *claim) {
    struct holding holding = {.key = {claim->keeper, claim->job, claim->run}};
    if (claim->closed) {
        release(node, holding.key, sizeof holding.key);
    } else if (claim->result.held_bytes > 0) {
        struct made_files files = manifest_files(&claim->job, claim->task, &claim->result);
        call_read(claim->call, &holding.buyer, &(struct terms){0});
        hold(node, holding, &files.temporaries);
    }
}

/* Keepers. */

void holdings_note_collected(struct node *node, const struct collected_files *files,
                             const struct blob *temporaries) {
    struct holding holding = {.key.job = files->job};
    memcpy(&holding.key.number, &temporaries->id, sizeof holding.key.number);
    hold(node, holding, temporaries);
    store(node, temporaries);
}

void holdings_on_row_committed(struct node *node, const struct row *row) {
    if (row->kind == ROW_CLAIM)
        on_claim(node, &row->claim);
    else if (row->kind == ROW_JOB && row->job.progress.state != JOB_OPEN)
        release(node, (struct holding_key){.job = row->job.id},
                offsetof(struct holding_key, number));
}

void holdings_lose(struct node *node) {
    GTreeNode *at = holdings_of(node) ? g_tree_node_first(holdings_of(node)) : NULL;
    for (; at; at = g_tree_node_next(at)) {
        struct cached_blob *cached = ((struct holding *)g_tree_node_value(at))->cached;
        if (!cached->download)
            cache_lose_every_chunk(cached);
    }
}
