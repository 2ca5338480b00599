#include "dht/posting.h"

#include "dht/node.h"

struct posting {
    struct dht *dht;
    struct site_user user;
    const struct posting_listener *listener;
    void *owner;
    uint64_t name;
    int64_t covered_until_us; /* When the last copy sent so far expires. */

    /* The store under way. */
    struct record *record;
    int64_t signed_us;
    bool unsent;
    uint32_t wake, round;
    GQueue requests;
    struct id waker;
    bool waker_done;
    struct contact *reserve; /* The holder that has the most watchers, besides the waker. */
    uint32_t reserve_waiting;
    struct posting_outcome outcome;
};

static void send_store(struct posting *posting, const struct contact *to, uint32_t wake,
                       reply_handler *on_reply) {
    struct datagram store = {
        .type = DATAGRAM_STORE, .key = posting->user.site->key, .store = {wake, *posting->record}};
    int64_t elapsed_us = env_now(posting->dht->env) - posting->signed_us;
    store.store.record.elapsed_us = MIN(elapsed_us, posting->record->life_us - 1);
    member_join(rpc_ask(posting->dht, to, &store, 0, on_reply, posting), &posting->requests);
}

static void end_if_all_answered(struct posting *posting) {
    if (posting->requests.length > 0)
        return;
    struct posting_outcome outcome = posting->outcome;
    g_clear_pointer(&posting->record, g_free);
    posting->listener->on_stored(posting->owner, &outcome);
}

static void count_wakes(struct posting *posting, const struct datagram *reply) {
    struct posting_outcome *outcome = &posting->outcome;
    outcome->woken += MIN(reply->stored.woken, posting->wake - outcome->woken);
    outcome->waiting = MAX(outcome->waiting, reply->stored.waiting);
}

static void on_reserve_stored(void *owner, const struct contact *holder,
                              const struct datagram *reply) {
    (void)holder;
    if (reply)
        count_wakes(owner, reply);
    end_if_all_answered(owner);
}

/* The reserve mostly knows the same watchers as the waker, so at first it only stands in for one
 * that woke nobody. */
static void call_reserve(struct posting *posting) {
    uint32_t woken = posting->outcome.woken;
    if (!posting->waker_done || !posting->reserve || woken == posting->wake ||
        (woken > 0 && posting->round == 0))
        return;
    send_store(posting, posting->reserve, posting->wake - woken, on_reserve_stored);
    g_clear_pointer(&posting->reserve, g_free);
}

static void on_stored(void *owner, const struct contact *holder, const struct datagram *reply) {
    struct posting *posting = owner;
    bool is_waker = id_equal(&holder->id, &posting->waker);
    posting->waker_done |= is_waker;
    if (reply) {
        site_on_reply(posting->user.site, holder, reply);
        posting->outcome.copies += reply->stored.kept;
        if (is_waker) {
            count_wakes(posting, reply);
        } else if (reply->stored.waiting > posting->reserve_waiting) {
            g_free(posting->reserve);
            posting->reserve = g_memdup2(holder, sizeof *holder);
            posting->reserve_waiting = reply->stored.waiting;
        }
    }
    call_reserve(posting);
    end_if_all_answered(posting);
}

static void send_to_holders(struct posting *posting) {
    const struct site *site = posting->user.site;
    uint32_t waker = posting->round % MIN(site->count, WATCHED_HOLDERS);
    posting->unsent = false;
    posting->waker = site->holders[waker].found.contact.id;
    posting->covered_until_us =
        MAX(posting->covered_until_us, env_now(posting->dht->env) + posting->record->life_us);
    for (uint32_t i = 0; i < site->count; i++)
        send_store(posting, &site->holders[(waker + i) % site->count].found.contact,
                   i == 0 ? posting->wake : 0, on_stored);
}

static void on_site_change(void *owner) {
    struct posting *posting = owner;
    if (posting->unsent)
        send_to_holders(posting);
    else if (posting->listener->on_moved)
        posting->listener->on_moved(posting->owner);
}

struct posting *posting_new(struct dht *dht, const struct id *key, uint64_t name,
                            const struct posting_listener *listener, void *owner) {
    struct posting *posting = g_new(struct posting, 1);
    *posting = (struct posting){.dht = dht,
                                .user = {.on_change = on_site_change, .owner = posting},
                                .listener = listener,
                                .owner = owner,
                                .name = name};
    site_enter(dht, key, &posting->user);
    return posting;
}

static void abandon_store(struct posting *posting) {
    rpc_disown(&posting->requests);
    g_clear_pointer(&posting->record, g_free);
    g_clear_pointer(&posting->reserve, g_free);
    posting->reserve_waiting = 0;
    posting->waker_done = false;
    posting->outcome = (struct posting_outcome){0};
}

void posting_free(struct posting *posting) {
    if (!posting)
        return;
    abandon_store(posting);
    site_leave(&posting->user);
    g_free(posting);
}

void posting_store(struct posting *posting, const struct record *record, uint32_t wake,
                   uint32_t round) {
    struct dht *dht = posting->dht;
    abandon_store(posting);
    /* The wall clock carries the order over a restart. Offers need no clock: each listing has a
     * name of its own. */
    dht->sequence = MAX(dht->sequence + 1, (uint64_t)MAX(dht->env->clock->wall_us, 0));
    posting->record = record_copy(record);
    posting->record->name = posting->name;
    posting->record->sequence = dht->sequence;
    record_sign(dht->env, &posting->user.site->key, posting->record);
    posting->signed_us = env_now(dht->env);
    posting->wake = wake;
    posting->round = round;
    posting->unsent = true;
    if (site_ready(posting->user.site))
        send_to_holders(posting);
}

void posting_withdraw(struct posting *posting) {
    int64_t life_us = posting->covered_until_us - env_now(posting->dht->env);
    struct record withdrawal = {.rank = RANK_WITHDRAWN,
                                .life_us = MIN(life_us + 10 * SECOND_US, RECORD_LIFE_MAX_US)};
    if (life_us > 0)
        posting_store(posting, &withdrawal, 0, 0);
    posting_free(posting);
}
