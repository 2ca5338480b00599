#include "dht/publication.h"

#include "dht/internal.h"

#include <assert.h>

struct publication {
    struct dht *dht;
    struct replica_set_user user;
    const struct publication_listener *listener;
    void *owner;
    uint64_t name;
    int64_t covered_until_us; /* When the last copy sent so far expires. */

    /* The store under way. */
    struct record *record;
    int64_t signed_us;
    bool unsent, keenest_first, only_watched;
    uint32_t wake, round;
    GQueue requests;
    struct id waker;
    bool waker_done;
    struct contact *backup; /* The holder with the most watchers, other than the waker. */
    uint32_t backup_waiting;
    struct publication_outcome outcome;
};

static void send_store(struct publication *publication, const struct contact *to, uint32_t wake,
                       reply_handler *on_reply) {
    struct datagram store = {.type = DATAGRAM_STORE,
                             .key = publication->user.set->key,
                             .store = {wake, publication->keenest_first && publication->round == 0,
                                       *publication->record}};
    int64_t elapsed_us = env_now(publication->dht->node.env) - publication->signed_us;
    store.store.record.elapsed_us = MIN(elapsed_us, publication->record->life_us - 1);
    member_join(rpc_ask(&publication->dht->rpc, to, &store, 0, on_reply, publication),
                &publication->requests);
}

static void end_if_all_answered(struct publication *publication) {
    if (publication->requests.length > 0)
        return;
    struct publication_outcome outcome = publication->outcome;
    g_clear_pointer(&publication->record, g_free);
    publication->listener->on_stored(publication->owner, &outcome);
}

static void count_wakes(struct publication *publication, const struct datagram *reply) {
    struct publication_outcome *outcome = &publication->outcome;
    outcome->woken += MIN(reply->stored.woken, publication->wake - outcome->woken);
    outcome->waiting = MAX(outcome->waiting, reply->stored.waiting);
}

static void on_backup_stored(void *owner, const struct contact *holder,
                             const struct datagram *reply) {
    (void)holder;
    if (reply)
        count_wakes(owner, reply);
    end_if_all_answered(owner);
}

/* Asks the backup to wake the watchers that the waker could not. The two mostly know the same
 * watchers, so in round 0 the backup is asked only if the waker woke nobody. */
static void ask_backup(struct publication *publication) {
    uint32_t woken = publication->outcome.woken;
    if (!publication->waker_done || !publication->backup || woken == publication->wake ||
        (woken > 0 && publication->round == 0))
        return;
    send_store(publication, publication->backup, publication->wake - woken, on_backup_stored);
    g_clear_pointer(&publication->backup, g_free);
}

static void on_stored(void *owner, const struct contact *holder, const struct datagram *reply) {
    struct publication *publication = owner;
    bool is_waker = id_equal(&holder->id, &publication->waker);
    publication->waker_done |= is_waker;
    if (reply) {
        replica_set_on_reply(publication->user.set, holder, reply);
        publication->outcome.copies += reply->stored.kept;
        if (is_waker) {
            count_wakes(publication, reply);
        } else if (reply->stored.waiting > publication->backup_waiting) {
            g_free(publication->backup);
            publication->backup = g_memdup2(holder, sizeof *holder);
            publication->backup_waiting = reply->stored.waiting;
        }
    }
    ask_backup(publication);
    end_if_all_answered(publication);
}

static void send_to_holders(struct publication *publication) {
    const struct replica_set *set = publication->user.set;
    assert(set->count > 0 && publication->record);
    uint32_t watched = MIN(set->count, WATCHED_HOLDERS), waker = publication->round % watched;
    uint32_t count = publication->only_watched ? watched : set->count;
    publication->unsent = false;
    publication->waker = set->holders[waker].found.contact.id;
    publication->covered_until_us =
        MAX(publication->covered_until_us,
            env_now(publication->dht->node.env) + publication->record->life_us);
    for (uint32_t i = 0; i < count; i++)
        send_store(publication, &set->holders[(waker + i) % count].found.contact,
                   i == 0 ? publication->wake : 0, on_stored);
}

static void on_holders_changed(void *owner) {
    struct publication *publication = owner;
    if (publication->unsent)
        send_to_holders(publication);
    else if (publication->listener->on_moved)
        publication->listener->on_moved(publication->owner);
}

struct publication *publication_new(struct dht *dht, const struct id *key, uint64_t name,
                                    const struct publication_listener *listener, void *owner) {
    struct publication *publication = g_new(struct publication, 1);
    *publication =
        (struct publication){.dht = dht,
                             .user = {.on_change = on_holders_changed, .owner = publication},
                             .listener = listener,
                             .owner = owner,
                             .name = name};
    replica_set_join(&dht->replica_sets, key, &publication->user);
    return publication;
}

static void abandon_store(struct publication *publication) {
    rpc_detach(&publication->requests);
    g_clear_pointer(&publication->record, g_free);
    g_clear_pointer(&publication->backup, g_free);
    publication->backup_waiting = 0;
    publication->waker_done = false;
    publication->outcome = (struct publication_outcome){0};
}

void publication_free(struct publication *publication) {
    if (!publication)
        return;
    abandon_store(publication);
    replica_set_leave(&publication->user);
    g_free(publication);
}

void publication_store(struct publication *publication, const struct record *record, uint32_t wake,
                       uint32_t round) {
    struct dht *dht = publication->dht;
    abandon_store(publication);
    /* Using the wall clock keeps sequence numbers rising across a restart. Offers do not depend on
     * that, since each listing has a new name. */
    dht->sequence = MAX(dht->sequence + 1, (uint64_t)MAX(dht->node.env->clock->wall_us, 0));
    publication->record = record_copy(record);
    publication->record->name = publication->name;
    publication->record->sequence = dht->sequence;
    record_sign(dht->node.env, &publication->user.set->key, publication->record);
    publication->signed_us = env_now(dht->node.env);
    publication->wake = wake;
    publication->round = round;
    publication->unsent = true;
    if (replica_set_ready(publication->user.set))
        send_to_holders(publication);
}

void publication_prefer_keenest(struct publication *publication) {
    publication->keenest_first = true;
}

void publication_set_only_watched(struct publication *publication, bool only_watched) {
    publication->only_watched = only_watched;
}

void publication_withdraw(struct publication *publication) {
    int64_t life_us = publication->covered_until_us - env_now(publication->dht->node.env);
    struct record withdrawal = {.rank = RANK_WITHDRAWN,
                                .life_us = MIN(life_us + 10 * SECOND_US, RECORD_LIFE_MAX_US)};
    if (life_us > 0)
        publication_store(publication, &withdrawal, 0, 0);
    publication_free(publication);
}
