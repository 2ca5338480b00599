#include "swarm/share.h"

#include <assert.h>

/* Chunks that arrive within this time are announced together. */
#define ANNOUNCE_US (10 * MILLISECOND_US)
enum { UNUSED_SHARES_MAX = 16384 };

static struct outbox *outbox_of(const struct share *share) {
    return share->all->sources->outbox;
}

static void send(const struct share *share, const struct source *to, enum message_type type,
                 struct blob_message body) {
    body.blob = (struct blob){share->name.blob, share->size};
    body.keeper_lacks = share->keeper_lacks;
    if (to->open)
        outbox_send(outbox_of(share), to->link,
                    &(struct message){.type = type, .job = share->name.job, .swarm = body});
}

void share_tell_keeper(const struct share *share, enum message_type type,
                       struct blob_message body) {
    send(share, share->keeper, type, body);
}

/* Pairings. */

struct pairing *share_find_pairing(const struct share *share, const struct public_key *partner) {
    EACH_MEMBER (struct pairing, pairing, &share->pairings)
        if (public_key_equal(&pairing->partner->key, partner))
            return pairing;
    return NULL;
}

static void pairing_free(struct pairing *pairing) {
    if (pairing->share->fetch != NULL) /* What only this partner had must now come from there. */
        source_note_change(pairing->share->keeper);
    pairing->partner->idle_since_us = env_now(outbox_of(pairing->share)->env);
    member_leave(&pairing->in_share);
    member_leave(&pairing->in_partner);
    chunk_set_clear(&pairing->held);
    g_free(pairing);
}

static void part(struct pairing *pairing) {
    send(pairing->share, pairing->partner, MESSAGE_PART, (struct blob_message){0});
    pairing_free(pairing);
}

static void report_loss(const struct pairing *pairing, bool at_fault) {
    if (pairing->share->fetch != NULL)
        share_tell_keeper(
            pairing->share, MESSAGE_LOST,
            (struct blob_message){.partner = pairing->partner->key, .at_fault = at_fault});
}

void pairing_give_up(struct pairing *pairing, bool at_fault) {
    report_loss(pairing, at_fault);
    part(pairing);
}

void pairing_on_part(struct pairing *pairing) {
    report_loss(pairing, false);
    pairing_free(pairing);
}

static void send_have(const struct pairing *pairing, const struct chunk_set *chunks, bool greets) {
    uint8_t buffer[CHUNK_RUNS_BYTES_MAX];
    uint32_t next = pairing->share->all->settings->uploads ? 0 : chunks->capacity;
    do {
        struct bytes runs = chunk_set_write(chunks, &next, buffer, sizeof buffer);
        send(pairing->share, pairing->partner, MESSAGE_HAVE,
             (struct blob_message){.runs = runs, .greets = greets && next == chunks->capacity});
    } while (next < chunks->capacity);
}

/* The partner ignores a greeting that comes before the keeper's word. So both greet and answer. */
void pairing_greet(const struct pairing *pairing) {
    send_have(pairing, &pairing->share->held, true);
}

static void free_if_useless(struct pairing *pairing) {
    if (chunk_set_is_full(&pairing->share->held) &&
        (!pairing->may_read || chunk_set_is_full(&pairing->held)))
        pairing_free(pairing);
}

void pairing_on_have(struct pairing *pairing, const struct blob_message *have) {
    struct share *share = pairing->share;
    if (have->blob.size != share->size)
        return;
    if (pairing->held.capacity == 0)
        pairing->held = chunk_set_empty(share->held.capacity);
    chunk_set_read(&pairing->held, have->runs);
    if (have->greets)
        send_have(pairing, &share->held, false);
    if (share->fetch != NULL)
        source_note_change(pairing->partner);
    free_if_useless(pairing);
}

void pairing_revoke(struct pairing *pairing) {
    pairing->may_read = false;
    free_if_useless(pairing);
}

static struct source *reach_partner(struct sources *sources, const struct public_key *key,
                                    const struct address *address) {
    struct source *partner = source_find_partner(sources, key);
    if (partner == NULL)
        partner = source_new_partner(sources, key);
    if (partner != NULL && partner->link == LINK_NONE && address->port != 0) {
        struct outbox *outbox = sources->outbox;
        source_set_link(partner, outbox->driver->dial(outbox->env->context, key, address), false);
    }
    return partner;
}

void share_meet(struct share *share, const struct public_key *key, const struct address *address,
                bool may_read) {
    struct source *partner = share->held.capacity > 0 && share->pairings.length < PAIRINGS_MAX
                                 ? reach_partner(share->all->sources, key, address)
                                 : NULL;
    if (partner == NULL)
        return;
    struct pairing *pairing = share_find_pairing(share, key);
    if (pairing != NULL)
        pairing_free(pairing);
    pairing = g_new(struct pairing, 1);
    *pairing = (struct pairing){
        .share = share,
        .partner = partner,
        .may_read = may_read,
        .made_us = env_now(outbox_of(share)->env),
        .in_share = member_of(pairing),
        .in_partner = member_of(pairing),
    };
    member_join(&pairing->in_share, &share->pairings);
    GList *before = partner->pairings.tail;
    while (before != NULL &&
           ((struct pairing *)before->data)->share->held.capacity > share->held.capacity)
        before = before->prev;
    member_join_after(&pairing->in_partner, &partner->pairings, before);
    pairing_greet(pairing);
}

/* Announcing. */

static bool lacks_any(const struct chunk_set *held, const struct chunk_set *chunks) {
    for (uint32_t i = 0; i < chunk_set_words(held); i++)
        if (chunks->words[i] & ~held->words[i])
            return true;
    return false;
}

static void announce(void *owner) {
    struct blob_shares *shares = owner;
    EACH_MEMBER (struct share, share, &shares->with_news) {
        EACH_MEMBER (const struct pairing, pairing, &share->pairings)
            if (pairing->may_read &&
                (pairing->held.capacity == 0 || lacks_any(&pairing->held, &share->news)))
                send_have(pairing, &share->news, false);
        chunk_set_clear(&share->news);
        member_leave(&share->in_news);
    }
}

static void tell_role(const struct share *share, enum swarm_role role) {
    struct dht *dht = outbox_of(share)->dht;
    struct blob_message join = {.role = role, .uploads = share->all->settings->uploads};
    if (dht_reach(dht) != DHT_UNREACHABLE)
        join.address = dht_own_address(dht);
    share_tell_keeper(share, MESSAGE_JOIN, join);
}

static void become_whole(struct share *share) {
    tell_role(share, SWARM_HOLDS);
    chunk_set_clear(&share->news);
    member_leave(&share->in_news);
    EACH_MEMBER (struct pairing, pairing, &share->pairings) {
        if (share->all->settings->uploads && pairing->may_read) {
            send_have(pairing, &share->held, false);
            free_if_useless(pairing);
        } else {
            part(pairing);
        }
    }
}

void share_add_chunk(struct share *share, uint32_t chunk) {
    chunk_set_add_run(&share->held, chunk, 1);
    if (chunk_set_is_full(&share->held)) {
        become_whole(share);
    } else if (share->pairings.length > 0 && share->all->settings->uploads) {
        if (share->news.capacity == 0)
            share->news = chunk_set_empty(share->held.capacity);
        chunk_set_add_run(&share->news, chunk, 1);
        member_join(&share->in_news, &share->all->with_news);
        timer_start_within(outbox_of(share)->env, &share->all->announce, ANNOUNCE_US);
    }
}

/* A share's life. */

static int name_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct share_name));
}

static void share_free(void *object) {
    struct share *share = object;
    assert(share->fetch == NULL);
    EACH_MEMBER (struct pairing, pairing, &share->pairings)
        pairing_free(pairing);
    member_leave(&share->in_keeper);
    member_leave(&share->in_unused);
    member_leave(&share->in_news);
    chunk_set_clear(&share->held);
    chunk_set_clear(&share->news);
    g_free(share);
}

void blob_shares_init(struct blob_shares *shares, struct sources *sources,
                      const struct swarm_settings *settings) {
    *shares = (struct blob_shares){
        .sources = sources,
        .settings = settings,
        .by_name = g_tree_new_full(name_order, NULL, NULL, share_free),
        .announce = timer_of(announce, shares),
    };
}

void blob_shares_clear(struct blob_shares *shares) {
    g_tree_unref(shares->by_name);
    timer_stop(shares->sources->outbox->env, &shares->announce);
}

struct share *share_find(const struct blob_shares *shares, const struct id *job,
                         const struct id *blob) {
    return g_tree_lookup(shares->by_name, &(struct share_name){*job, *blob});
}

void share_leave(struct share *share) {
    tell_role(share, SWARM_LEAVES);
    EACH_MEMBER (struct pairing, pairing, &share->pairings)
        part(pairing);
    source_note_change(share->keeper); /* It may be unused now. */
    g_tree_remove(share->all->by_name, &share->name);
}

void share_set_size(struct share *share, uint64_t size) {
    assert(share->held.capacity == 0);
    share->size = size;
    share->held = chunk_set_empty(chunk_count(size));
}

struct share *share_join(struct blob_shares *shares, struct source *keeper,
                         const struct fetch_request *request, bool whole) {
    struct share *share = share_find(shares, &request->job, &request->blob.id);
    /* Leaving would tell the keeper that a download from the source has failed. */
    if (share != NULL && share->keeper == keeper && share->held.capacity == 0 && whole)
        g_tree_remove(shares->by_name, &share->name);
    else if (share != NULL)
        share_leave(share);
    share = g_new(struct share, 1);
    *share = (struct share){
        .all = shares,
        .name = {request->job, request->blob.id},
        .buyer = request->buyer,
        .keeper_lacks = request->kind == FETCH_FROM_PARTNERS,
        .keeper = keeper,
        .in_keeper = member_of(share),
        .in_unused = member_of(share),
        .in_news = member_of(share),
    };
    g_tree_insert(shares->by_name, &share->name, share);
    member_join(&share->in_keeper, &keeper->shares);
    if (whole || !share->keeper_lacks)
        share_set_size(share, request->blob.size);
    if (whole) {
        chunk_set_add_run(&share->held, 0, share->held.capacity);
        become_whole(share);
        share_note_needed(share);
    } else {
        tell_role(share, SWARM_FETCHES);
    }
    return share;
}

void share_note_needed(struct share *share) {
    member_leave(&share->in_unused);
    member_join(&share->in_unused, &share->all->unused);
    if (share->all->unused.length > UNUSED_SHARES_MAX)
        share_leave(g_queue_peek_head(&share->all->unused));
}
