#include "swarm/swarm.h"

#include "market/keeper_link.h"
#include "swarm/choice.h"
#include "swarm/fetch.h"
#include "swarm/tracker.h"

#define TICK_US (100 * MILLISECOND_US)
/* A partner that owes an answer for this long is dropped. Its chunks have long been asked of
 * others, so waiting costs nothing, and a slow one may still be of use. */
#define STALL_US (10 * SECOND_US)
/* How long a link to a partner is kept for the next blob. The end that dials cannot be told apart
 * here, and a link that closes at a bad moment only costs a partner. */
#define LINGER_US MINUTE_US

struct swarm {
    struct outbox *outbox;
    struct sources sources;
    struct blob_shares shares;
    struct fetches fetches;
    struct tracker *tracker; /* Made on first use. */
    GQueue closed;           /* Links that are yet to be dealt with. */
    struct timer tick;
};

static void tick_soon(struct swarm *swarm) {
    if (swarm->fetches.shared.length > 0 || swarm->sources.partners.length > 0)
        timer_start_within(swarm->outbox->env, &swarm->tick,
                           swarm->fetches.shared.length > 0 ? TICK_US : STALL_US);
}

/* Sources that fail. */

static void lose_source(struct swarm *swarm, struct source *source) {
    source->open = false;
    if (source->in_partners.queue != NULL)
        fetches_forget_source(&swarm->fetches, source);
    member_leave(&source->in_partners);
    EACH_MEMBER (struct pairing, pairing, &source->pairings)
        pairing_give_up(pairing, true);
    /* Without the keeper, nobody would say when a partner's rights end. */
    EACH_MEMBER (struct fetch, fetch, &source->fetches)
        fetch_unshare(fetch);
    while (source->shares.length > 0)
        share_leave(g_queue_peek_head(&source->shares));
    source_note_change(source);
}

static void drop_partner(struct swarm *swarm, struct source *partner) {
    outbox_hang_up(swarm->outbox, partner->link);
    lose_source(swarm, partner);
}

static void on_failure(struct swarm *swarm, struct fetch *fetch, struct source *source,
                       enum delivery delivery) {
    if (source == fetch->origin) {
        fetch_end(fetch, fetch->keeper_lacks ? FETCH_NO_PARTNER : FETCH_FAILED);
        return;
    }
    struct pairing *pairing = fetch->share ? share_find_pairing(fetch->share, &source->key) : NULL;
    if (delivery == DELIVERED_WRONG)
        drop_partner(swarm, source);
    else if (pairing != NULL)
        pairing_give_up(pairing, false);
}

/* A blob may have to wait for its turn at a partner that is busy delivering others. */
static int64_t last_progress_us(const struct fetch *fetch) {
    int64_t latest_us = fetch->progress_us;
    if (fetch->share != NULL) {
        EACH_MEMBER (const struct pairing, pairing, &fetch->share->pairings)
            if (chunk_set_is_full(&pairing->held))
                latest_us = MAX(latest_us, pairing->partner->delivered_us);
    }
    return latest_us;
}

static void review_fetch(struct fetch *fetch, int64_t now_us) {
    /* Only the keeper's word on a blob's hashes can be trusted, so here a partner may lie in them.
     */
    bool waits_on_partners = fetch->keeper_lacks && fetch->wanted.capacity > 0;
    if (waits_on_partners && now_us - last_progress_us(fetch) >= STALL_US) {
        fetch_end(fetch, FETCH_NO_PARTNER);
        return;
    }
    if (fetch->share != NULL) {
        EACH_MEMBER (struct pairing, pairing, &fetch->share->pairings)
            if (pairing->held.capacity == 0 && now_us - pairing->made_us >= STALL_US)
                pairing_give_up(pairing, true);
    }
    fetch_measure_intake(fetch);
    fetch_note_change(fetch); /* A request may have become overdue. */
}

static void tick(void *owner) {
    struct swarm *swarm = owner;
    int64_t now_us = env_now(swarm->outbox->env);
    EACH_MEMBER (struct source, partner, &swarm->sources.partners) {
        bool idle = partner->pairings.length == 0 && partner->requests.length == 0;
        if (partner->silent_since_us <= now_us - STALL_US ||
            (idle && partner->idle_since_us <= now_us - LINGER_US))
            drop_partner(swarm, partner);
    }
    EACH_MEMBER (struct fetch, fetch, &swarm->fetches.shared)
        review_fetch(fetch, now_us);
    tick_soon(swarm);
}

static void plan(void *owner) {
    struct swarm *swarm = owner;
    while (swarm->closed.length > 0) {
        link_id link = GPOINTER_TO_SIZE(g_queue_pop_head(&swarm->closed));
        struct source *source = source_on_link(&swarm->sources, link);
        if (source != NULL)
            lose_source(swarm, source);
        if (swarm->tracker != NULL)
            tracker_on_link_closed(swarm->tracker, link);
    }
    for (struct source *source; (source = g_queue_peek_head(&swarm->sources.changed)) != NULL;) {
        member_leave(&source->in_changed);
        choose_for(source);
        source_free_if_unused(source);
    }
}

/* The driver's calls. */

static bool has_tracker(const struct swarm *swarm, const struct fetch_request *request) {
    const struct keeper_link *keeper = keeper_link_find(swarm->outbox, request->origin);
    if (request->kind == FETCH_ALONE || keeper == NULL || !keeper->open)
        return false;
    return request->kind == FETCH_FROM_PARTNERS ||
           (request->origin != LINK_SELF && chunk_count(request->blob.size) > 1);
}

struct fetch *swarm_fetch(struct swarm *swarm, const struct fetch_request *request,
                          void *download) {
    const struct share *share = share_find(&swarm->shares, &request->job, &request->blob.id);
    bool shared = has_tracker(swarm, request) && (share == NULL || share->fetch == NULL);
    struct fetch *fetch = fetch_new(&swarm->fetches, request, shared, download);
    tick_soon(swarm);
    return fetch;
}

bool swarm_is_fetching(const struct swarm *swarm) {
    return swarm->fetches.shared.length > 0;
}

void swarm_fetch_free(struct fetch *fetch) {
    fetch_free(fetch);
}

static struct swarm *swarm_of(const struct fetch *fetch) {
    return fetch->all->owner;
}

void swarm_on_prepared(struct fetch *fetch, enum delivery delivery, const uint8_t *stored) {
    if (fetch->state != FETCH_PREPARING)
        return;
    if (delivery == DELIVERED) {
        fetch_note_prepared(fetch, stored);
        return;
    }
    fetch->state = FETCH_NEW;
    fetch_note_change(fetch);
    if (fetch->prepared_from != NULL)
        on_failure(swarm_of(fetch), fetch, g_steal_pointer(&fetch->prepared_from), delivery);
}

void swarm_on_chunk(struct fetch *fetch, link_id link, uint32_t chunk, enum delivery delivery) {
    struct swarm *swarm = swarm_of(fetch);
    struct source *source = source_on_link(&swarm->sources, link);
    struct chunk_request *request = source ? fetch_find_request(fetch, source, chunk) : NULL;
    if (request == NULL)
        return;
    if (delivery == DELIVERED) {
        fetch_note_stored(request);
        return;
    }
    fetch_note_failed(request);
    on_failure(swarm, fetch, source, delivery);
}

void swarm_share(struct swarm *swarm, const struct fetch_request *request) {
    if (!has_tracker(swarm, request) || !swarm->shares.settings->uploads)
        return;
    struct share *share = share_find(&swarm->shares, &request->job, &request->blob.id);
    if (share != NULL && share->fetch != NULL)
        return;
    if (share != NULL && share->keeper->link == request->origin && chunk_set_is_full(&share->held))
        share_note_needed(share);
    else
        share_join(&swarm->shares, source_origin(&swarm->sources, request->origin), request, true);
}

void swarm_withdraw(struct swarm *swarm, const struct id *job, const struct id *blob) {
    struct share *share = share_find(&swarm->shares, job, blob);
    if (share != NULL && share->fetch == NULL)
        share_leave(share);
}

/* Links. */

static void greet_all(struct source *partner) {
    EACH_MEMBER (const struct pairing, pairing, &partner->pairings)
        pairing_greet(pairing);
}

bool swarm_uses_link(const struct swarm *swarm, link_id link) {
    return source_on_link(&swarm->sources, link) != NULL;
}

bool swarm_on_link_opened(struct swarm *swarm, link_id link) {
    struct source *partner = source_on_link(&swarm->sources, link);
    if (partner == NULL || partner->in_partners.queue == NULL)
        return false;
    partner->open = true;
    greet_all(partner);
    return true;
}

void swarm_accept_link(struct swarm *swarm, link_id link, const struct public_key *key) {
    struct source *partner = source_find_partner(&swarm->sources, key);
    if (swarm->tracker != NULL)
        tracker_on_link_closed(swarm->tracker, link);
    if (partner == NULL || partner->link != LINK_NONE)
        partner = source_new_partner(&swarm->sources, key);
    if (partner == NULL) {
        outbox_hang_up(swarm->outbox, link);
        return;
    }
    source_set_link(partner, link, true);
    greet_all(partner);
    tick_soon(swarm);
}

void swarm_on_link_closed(struct swarm *swarm, link_id link) {
    if (link < LINK_FIRST || (swarm->tracker == NULL && !swarm_uses_link(swarm, link)))
        return;
    g_queue_push_tail(&swarm->closed, GSIZE_TO_POINTER(link));
    timer_start_within(swarm->outbox->env, &swarm->sources.plan, 0);
}

/* Messages. */

static void on_unseated(struct swarm *swarm, link_id keeper, const struct message *message) {
    EACH_MEMBER (struct source, partner, &swarm->sources.partners) {
        if (!public_key_equal(&partner->key, &message->swarm.partner))
            continue;
        EACH_MEMBER (struct pairing, pairing, &partner->pairings)
            if (pairing->share->keeper->link == keeper &&
                id_equal(&pairing->share->name.job, &message->job))
                pairing_revoke(pairing);
    }
}

static void on_tracker_message(struct swarm *swarm, struct share *share,
                               const struct message *message) {
    const struct blob_message *body = &message->swarm;
    if (message->type == MESSAGE_MEET) {
        share_meet(share, &body->partner, &body->address, body->may_read);
        tick_soon(swarm);
    } else if (message->type == MESSAGE_DEAL && share->fetch != NULL) {
        fetch_on_deal(share->fetch, body);
    } else if (message->type == MESSAGE_DOWNLOAD && share->fetch != NULL && share->keeper_lacks) {
        fetch_end(share->fetch, FETCH_NO_PARTNER);
    }
}

static void on_partner_message(struct share *share, const struct source *partner,
                               const struct message *message) {
    struct pairing *pairing = share_find_pairing(share, &partner->key);
    if (pairing != NULL && message->type == MESSAGE_HAVE)
        pairing_on_have(pairing, &message->swarm);
    else if (pairing != NULL)
        pairing_on_part(pairing);
}

void swarm_on_message(struct swarm *swarm, link_id link, const struct public_key *seated,
                      const struct message *message) {
    enum message_sender sender = message_sender(message->type);
    if (sender == SENT_TO_TRACKER) {
        if (swarm->tracker == NULL)
            swarm->tracker = tracker_new(swarm->outbox);
        tracker_on_message(swarm->tracker, link, seated, message);
        return;
    }
    const struct source *source = source_on_link(&swarm->sources, link);
    struct share *share = share_find(&swarm->shares, &message->job, &message->swarm.blob.id);
    if (message->type == MESSAGE_UNSEATED)
        on_unseated(swarm, link, message);
    else if (share != NULL && sender == SENT_BY_TRACKER && source == share->keeper)
        on_tracker_message(swarm, share, message);
    else if (share != NULL && sender == SENT_BY_PARTNER && source && source->in_partners.queue)
        on_partner_message(share, source, message);
}

void swarm_on_unseated(struct swarm *swarm, link_id link, const struct id *job) {
    if (swarm->tracker != NULL)
        tracker_on_unseated(swarm->tracker, link, job);
}

const struct public_key *swarm_grants(const struct swarm *swarm, const struct public_key *asker,
                                      const struct id *job, const struct id *blob) {
    const struct share *share = share_find(&swarm->shares, job, blob);
    const struct pairing *pairing = share != NULL ? share_find_pairing(share, asker) : NULL;
    return pairing != NULL && pairing->may_read && swarm->shares.settings->uploads ? &share->buyer
                                                                                   : NULL;
}

struct swarm *swarm_new(struct outbox *outbox, const struct swarm_driver *driver,
                        const struct swarm_settings *settings) {
    struct swarm *swarm = g_new(struct swarm, 1);
    *swarm = (struct swarm){
        .outbox = outbox,
        .fetches = {.shares = &swarm->shares, .driver = driver, .owner = swarm},
        .tick = timer_of(tick, swarm),
    };
    sources_init(&swarm->sources, outbox, plan, swarm);
    blob_shares_init(&swarm->shares, &swarm->sources, settings);
    return swarm;
}

void swarm_free(struct swarm *swarm) {
    if (swarm == NULL)
        return;
    fetches_clear(&swarm->fetches);
    blob_shares_clear(&swarm->shares);
    sources_clear(&swarm->sources);
    tracker_free(swarm->tracker);
    g_queue_clear(&swarm->closed);
    timer_stop(swarm->outbox->env, &swarm->tick);
    g_free(swarm);
}
